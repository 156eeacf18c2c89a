"""The Jenkins shared library, whose steps do their work in Python.

The Groovy in `vars/` and `src/` only allocates agents and calls Jenkins' own steps. For everything
else it runs `python -m ci.jenkins ACTION`, through `resources/rocm/action.sh`.
"""
