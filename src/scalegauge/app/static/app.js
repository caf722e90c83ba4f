const byId = (id) => document.getElementById(id);

// A message names an option by its flag. Here that becomes the field's name, and a link to it.
function fieldOf(flag) {
  const form = `[data-form="${document.querySelector("[name=verb]:checked").value}"]`;
  return document.querySelector(`:is(#reading, ${form}) [data-flag="${flag}"]`);
}

function reveal(field) {
  const fold = field.closest("details");
  if (fold) fold.open = true;
}

function linkFlags(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter((each) => each.parentElement.closest(".problem, li, small"))) {
    const pieces = text.data.split(/(?<![\w'‘-])(--[a-z][a-z-]*[a-z])/).map((piece, place) => {
      if (place % 2 === 0) return piece;
      const field = fieldOf(piece);
      const label = (field ?? document.querySelector(`[data-flag="${piece}"]`))?.dataset.label;
      if (!field || text.parentElement.closest("small")) return label ? `“${label}”` : piece;
      if (text.parentElement.closest(".problem")) reveal(field);
      const link = Object.assign(document.createElement("button"), { className: "to-field", textContent: label });
      link.dataset.to = piece;
      return link;
    });
    if (pieces.length > 1) text.replaceWith(...pieces);
  }
}

$(document).on("shiny:value", (event) => {
  const output = byId(event.name);
  setTimeout(() => {
    if (["outcome", "preview", "forms"].includes(event.name)) linkFlags(output);
    // The button is at the foot of a long form, and on a narrow screen the result is below that.
    if (event.name === "outcome" && output.childElementCount) {
      output.focus({ preventScroll: true });
      document.querySelector("main").scrollTo(0, 0);
      if (matchMedia("(max-width: 899px)").matches) output.scrollIntoView();
    }
  }, 50);
});

document.addEventListener("click", async ({ target }) => {
  if (target.dataset.to) {
    const field = fieldOf(target.dataset.to);
    reveal(field);
    field.scrollIntoView({ block: "center" });
    field.querySelector("input, textarea, select:not(.selectized)").focus();
  } else if (target.dataset.add) {
    Shiny.setInputValue("add_group", target.dataset.add, { priority: "event" });
  } else if (target.id === "copy") {
    await navigator.clipboard.writeText(byId("command").textContent);
    target.textContent = "Copied";
  }
});

// The browser takes a field behind the Analyse button for one that is in view.
document.addEventListener("keyup", ({ key, target }) => {
  if (key === "Tab" && !target.closest(".analyse")) target.scrollIntoView({ block: "nearest" });
});

// What was said of one file, or of its rows, must not apply unseen to the next.
document.addEventListener("change", ({ target }) => {
  if (target.id !== "upload") return;
  for (const input of document.querySelectorAll("#reading .shiny-bound-input, [data-flag='--where'] select")) {
    if (input.selectize) input.selectize.clear();
    else $(input).val("").trigger("change").trigger("blur");
  }
});

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  const files = event.dataTransfer.files;
  const isCalibration = /\.json$/i.test(files[0]?.name) || event.target.closest?.(".input-group:has(#calibration)");
  if (!files.length) return;
  event.stopPropagation();
  const upload = byId(isCalibration ? "calibration" : "upload");
  upload.files = files;
  upload.dispatchEvent(new Event("change", { bubbles: true }));
}, true);

$(document).on("shiny:disconnected", () => {
  byId("stopped").hidden = false;
  byId("status").hidden = true;
});

$(() => {
  Shiny.addCustomMessageHandler("progress", ({ progress, done, total }) => {
    byId("status").hidden = !progress;
    byId("step").textContent = total ? `${progress}: ${done.toLocaleString()} of ${total.toLocaleString()}` : progress;
    if (total) Object.assign(byId("bar"), { max: total, value: done });
    else byId("bar").removeAttribute("value");
  });

  // Only the offers change, so that whatever is picked or being typed stays.
  Shiny.addCustomMessageHandler("offer", (offers) => {
    for (const [field, offered] of Object.entries(offers)) {
      for (const { selectize } of document.querySelectorAll(`[data-field="${field}"] select.selectized`)) {
        if (selectize.offered === String(offered)) continue;
        const wanted = new Set([...offered, ...selectize.items]);
        Object.keys(selectize.options).filter((each) => !wanted.has(each)).forEach((each) => selectize.removeOption(each));
        offered.forEach((value) => selectize.registerOption({ value, label: value }));
        selectize.offered = String(offered);
        selectize.lastQuery = null;
        if (selectize.isFocused) selectize.refreshOptions(true);
      }
    }
  });
});
