//! TransferBench's compact syntax, as `grammar/compact.ebnf` defines it.

mod ast;
mod line;
#[cfg(test)]
mod tests;
mod token;

pub use ast::{ConfigLine, ExecutorPattern, MemoryPattern, Set, Tail, Triple};
pub use line::parse_line;
pub use token::{SyntaxError, parse_executor, parse_memory};
