<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <title>builder: builds and failures</title>
  <id>{{ id }}</id>
  <updated>{{ updated | instant }}</updated>
  <author><name>builder</name></author>
  <link href="./"/>
{% for id, build in entries %}
  <entry>
    <title>{{ build.name }} {{ build.version }} ({{ build.target }}): {{ build.status }}{{ "/" ~ build.cause if build.cause }}</title>
    <id>{{ id }}</id>
    <updated>{{ build.finished | instant }}</updated>
    <category term="{{ build.status }}"/>
    <link href="builds/{{ build.id }}.html"/>
    <summary>{{ build.detail or "Built in " ~ build.seconds | duration ~ "." }}</summary>
  </entry>
{% endfor %}
</feed>
