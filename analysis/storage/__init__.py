"""Files on grid storage: XRootD and WebDAV behind one interface, their credentials, and Rucio's catalogue."""
