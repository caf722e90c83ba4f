document.addEventListener("click", async (event) => {
  if (event.target.id !== "copy") return;
  await navigator.clipboard.writeText(document.getElementById("command").textContent);
  event.target.textContent = "Copied";
});

// The button is at the foot of a long form, and the result or the error appears at the top.
$(document).on("shiny:value", (event) => {
  if (event.name === "outcome") document.querySelector(".main").scrollTo(0, 0);
});

// A file dropped beside the upload field would otherwise replace the page.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  if (!event.dataTransfer.files.length || event.target.closest(".input-group")) return;
  const upload = document.getElementById("upload");
  upload.files = event.dataTransfer.files;
  upload.dispatchEvent(new Event("change", { bubbles: true }));
});
