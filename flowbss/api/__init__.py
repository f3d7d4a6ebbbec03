"""The Python interface: it joins node types, endpoints and reports to graphs."""
