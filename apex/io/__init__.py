"""Everything that touches a file or a socket.

`reading` turns users' files into records that know their line. `storage` writes files whole or not at all, `corpus`
keeps passages on disk, and `endpoint` posts JSON to a server.
"""
