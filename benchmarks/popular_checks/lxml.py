from lxml import etree

sheet = etree.XML("""
    <stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
        <output method="text"/>
        <template match="/"><value-of select="sum(//b)"/></template>
    </stylesheet>""")
assert str(etree.XSLT(sheet)(etree.XML("<a><b>1</b><b>2</b></a>"))) == "3"
