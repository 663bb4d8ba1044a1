//! Loads and saves every stored format, each into the table of figures.

pub mod baseline;
pub mod history;
pub mod results;
