BasedOnStyle: LLVM
ColumnLimit: 120
