{# An APA table: rules above and below the headings and under the last row, and no others. #}
{% macro cell(column, width, heading, keep) -%}
<w:tc><w:tcPr><w:tcW w:w="{{ width }}" w:type="dxa"/>
{%- if heading %}<w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders><w:vAlign w:val="bottom"/>{% endif -%}
</w:tcPr><w:p><w:pPr><w:pStyle w:val="{{ style }}"/>
{%- if keep %}<w:keepNext/>{% endif %}{% if column.numeric %}<w:jc w:val="right"/>{% endif %}</w:pPr>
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
{{ cell(column, widths[loop.index0], true, true) }}
{% for piece in split_at_symbols(column.name) %}
<w:r>{% if loop.index is even %}<w:rPr><w:i/></w:rPr>{% endif %}<w:t xml:space="preserve">{{ piece }}</w:t></w:r>
{% endfor %}
</w:p></w:tc>
{% endfor %}
</w:tr>
{% set rows = columns[0].cells|length %}
{% for row in rows_of(columns) %}
{# A short table stays on one page. #}
{% set keep = not loop.last and (rows <= 25 or loop.index < 3) %}
<w:tr><w:trPr><w:cantSplit/></w:trPr>
{% for text in row %}
{{ cell(columns[loop.index0], widths[loop.index0], false, keep) }}<w:r><w:t>{{ text }}</w:t></w:r></w:p></w:tc>
{% endfor %}
</w:tr>
{% endfor %}
</w:tbl>
