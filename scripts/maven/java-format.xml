<?xml version="1.0" encoding="UTF-8"?>
<!-- The formatter that scripts/lint checks Java with. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>millrace</groupId>
  <artifactId>java-format</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.google.googlejavaformat</groupId>
      <artifactId>google-java-format</artifactId>
      <version>1.28.0</version>
    </dependency>
  </dependencies>
</project>
