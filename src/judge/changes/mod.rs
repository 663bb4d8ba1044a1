//! The one finder of steps and drifts, for histories, `compare` and burn-ins. A score is the logarithm of a speed. A
//! night stands for any point in time, such as an input of `compare` or a slot of a burn-in.
//!
//! `segment` finds the change points of one series. `search` does so in many, and says which of them share each.

mod attribution;
mod course;
mod rows;
mod search;
mod segment;
mod series;

pub use self::attribution::Attribution;
pub use self::course::{Course, CourseFit};
pub use self::rows::{NightlyMean, ScoreRows};
pub use self::search::{MOST_RIVALS, Movement, SMALLEST_CHANGE, find};
pub use self::segment::{likeliest_step, segments};
pub use self::series::ScoreSeries;
