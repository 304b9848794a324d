<?xml version="1.0" encoding="UTF-8"?>
<!-- SPDX-License-Identifier: CC0-1.0 -->
<component type="addon">
  <id>org.larsd.cockpit_larsd</id>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>LGPL-2.1-or-later</project_license>
  <name>VM fleet</name>
  <summary>See, move and drain the virtual machines of a libvirt fleet</summary>
  <description>
    <p>
      Shows every host that runs larsd, with its virtual machines, why each of them moves or stays, and what
      needs attention. From the same page you can move a virtual machine, drain a host, and recover a dead one.
    </p>
  </description>
  <extends>org.cockpit_project.cockpit</extends>
  <launchable type="cockpit-manifest">larsd</launchable>
</component>
