"""How the record and the history are kept in ConfigMaps, in every format that was released."""
