# The vendors' signatures fix the order of parameters, and the stand-in compiler is a call of g++.
Checks: 'bugprone-*,clang-analyzer-*,-bugprone-easily-swappable-parameters,-bugprone-command-processor'
WarningsAsErrors: '*'
