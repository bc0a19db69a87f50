<?xml version="1.0"?>
<!-- ARC's start scripts would write this, but they listen on every address and ask a public time server. -->
<ArcConfig xmlns="http://www.nordugrid.org/schemas/ArcConfig/2007">
  <Server>
    <PidFile>@VAR@/arc.pid</PidFile>
    <Logger><File>@VAR@/arex.log</File><Level>INFO</Level></Logger>
  </Server>
  <ModuleManager><Path>@ROOT@/usr/lib/arc</Path></ModuleManager>
  <Plugins><Name>mcctcp</Name></Plugins>
  <Plugins><Name>mcctls</Name></Plugins>
  <Plugins><Name>mcchttp</Name></Plugins>
  <Plugins><Name>arex</Name></Plugins>
  <Plugins><Name>arcshc</Name></Plugins>
  <Plugins><Name>arcshclegacy</Name></Plugins>
  <Chain>
    <Component name="tcp.service" id="tcp">
      <next id="tls"/>
      <Listen><Interface>127.0.0.1</Interface><Port>11443</Port><Version>4</Version></Listen>
    </Component>
    <Component name="tls.service" id="tls">
      <next id="http"/>
      <KeyPath>@VAR@/host.key</KeyPath>
      <CertificatePath>@VAR@/host.pem</CertificatePath>
      <CACertificatesDir>@VAR@/certificates</CACertificatesDir>
    </Component>
    <Component name="http.service" id="http">
      <next id="plexer"/>
      <SecHandler name="arclegacy.handler" event="incoming"><ConfigFile>@VAR@/running.conf</ConfigFile></SecHandler>
    </Component>
    <Plexer name="plexer.service" id="plexer"><next id="a-rex">^/arex</next></Plexer>
    <Service name="a-rex" id="a-rex">
      <SecHandler name="arclegacy.map" event="incoming">
        <ConfigBlock><ConfigFile>@VAR@/running.conf</ConfigFile><BlockName>mapping</BlockName></ConfigBlock>
      </SecHandler>
      <endpoint>https://localhost:11443/arex</endpoint>
      <gmconfig>@VAR@/running.conf</gmconfig>
      <InfoproviderWakeupPeriod>20</InfoproviderWakeupPeriod> <!-- in tenths of a second -->
    </Service>
  </Chain>
</ArcConfig>
