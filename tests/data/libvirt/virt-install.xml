<domain type="test">
  <name>web</name>
  <uuid>65678c15-8742-4151-bc42-ade2a3fc492c</uuid>
  <memory>524288</memory>
  <currentMemory>524288</currentMemory>
  <vcpu>2</vcpu>
  <os>
    <type arch="i686">hvm</type>
    <boot dev="cdrom"/>
  </os>
  <features>
    <pae/>
  </features>
  <clock offset="utc"/>
  <pm>
    <suspend-to-mem enabled="no"/>
    <suspend-to-disk enabled="no"/>
  </pm>
  <devices>
    <emulator>/usr/bin/test-hv</emulator>
    <disk type="file" device="cdrom">
      <source file="/srv/iso/setup.iso"/>
      <target dev="hda" bus="ide"/>
      <readonly/>
    </disk>
    <controller type="usb" model="none"/>
    <console type="pty"/>
  </devices>
  <on_reboot>destroy</on_reboot>
</domain>
<domain type="test">
  <name>web</name>
  <uuid>65678c15-8742-4151-bc42-ade2a3fc492c</uuid>
  <memory>524288</memory>
  <currentMemory>524288</currentMemory>
  <vcpu>2</vcpu>
  <os>
    <type arch="i686">hvm</type>
    <boot dev="cdrom"/>
  </os>
  <features>
    <pae/>
  </features>
  <clock offset="utc"/>
  <pm>
    <suspend-to-mem enabled="no"/>
    <suspend-to-disk enabled="no"/>
  </pm>
  <devices>
    <emulator>/usr/bin/test-hv</emulator>
    <disk type="file" device="cdrom">
      <target dev="hda" bus="ide"/>
      <readonly/>
    </disk>
    <controller type="usb" model="none"/>
    <console type="pty"/>
  </devices>
</domain>

