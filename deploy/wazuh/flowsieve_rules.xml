<!-- Wazuh's rule 86601 gives every EVE alert level 3. These raise Flowsieve's by severity. -->
<group name="ids,suricata,flowsieve,">
  <rule id="119000" level="3">
    <if_sid>86601</if_sid>
    <field name="alert.signature">^Flowsieve: </field>
    <description>$(alert.signature)</description>
  </rule>

  <rule id="119001" level="7">
    <if_sid>119000</if_sid>
    <field name="alert.severity">^2$</field>
    <description>$(alert.signature) (medium)</description>
  </rule>

  <rule id="119002" level="12">
    <if_sid>119000</if_sid>
    <field name="alert.severity">^1$</field>
    <description>$(alert.signature) (severe)</description>
  </rule>
</group>
