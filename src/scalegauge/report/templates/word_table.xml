{# An APA table: rules above and below the headings and under the last row, and no others. #}
{% macro cell(position, pieces, keep, heading=false) -%}
<w:tc><w:tcPr><w:tcW w:w="{{ widths[position] }}" w:type="dxa"/>
{%- if heading %}<w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders><w:vAlign w:val="bottom"/>{% endif -%}
</w:tcPr><w:p><w:pPr><w:pStyle w:val="{{ style }}"/>
{% if keep %}<w:keepNext/>{% endif %}
{% if columns[position].numeric %}<w:jc w:val="right"/>
{% elif position and columns[position - 1].numeric %}<w:ind w:left="120"/>{% endif %}
</w:pPr>
{% for text, look in pieces %}
<w:r>
{% if look == "italic" %}<w:rPr><w:i/></w:rPr>{% endif %}
{% if look == "subscript" %}<w:rPr><w:vertAlign w:val="subscript"/></w:rPr>{% endif %}
<w:t xml:space="preserve">{{ text }}</w:t></w:r>
{% endfor %}
</w:p></w:tc>
{%- endmacro %}
<w:tbl xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:tblPr>
<w:tblW w:w="{{ widths|sum }}" w:type="dxa"/>
<w:tblBorders><w:top w:val="single" w:sz="8"/><w:bottom w:val="single" w:sz="8"/></w:tblBorders>
<w:tblLayout w:type="fixed"/>
<w:tblCellMar><w:left w:w="70" w:type="dxa"/><w:right w:w="70" w:type="dxa"/></w:tblCellMar>
</w:tblPr>
<w:tblGrid>{% for width in widths %}<w:gridCol w:w="{{ width }}"/>{% endfor %}</w:tblGrid>
<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>
{% for column in columns %}
{{ cell(loop.index0, spans(column.name, true), true, true) }}
{% endfor %}
</w:tr>
{% set rows = columns[0].cells|length %}
{% for row in rows_of(columns) %}
{# A short table stays on one page. #}
{% set keep = not loop.last and (rows <= 25 or loop.index < 3) %}
<w:tr><w:trPr><w:cantSplit/></w:trPr>
{% for pieces in row %}
{{ cell(loop.index0, pieces, keep) }}
{% endfor %}
</w:tr>
{% endfor %}
</w:tbl>
