"""The Jenkins shared library, and the Python half of its steps.

The Groovy in `vars/` and `src/` only allocates agents and calls Jenkins' own steps. For everything
else it runs `python -m ci.jenkins ACTION`, through `resources/rocm/action.sh`.
"""
