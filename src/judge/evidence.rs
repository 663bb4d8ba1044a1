//! How much evidence it takes. Every rule draws on these, so that no mode is easier to convince than another.

/// Standard errors that make a difference worth another look, that bear out a known one, and that prove one alone.
/// Proof takes so many because a suite makes hundreds of tests.
pub const SUSPICION: f64 = 2.0;
pub const CONFIRMATION: f64 = 3.0;
pub const PROOF: f64 = 4.0;

/// Of fewer attempts, nights, siblings or hosts, one that differs is not the odd one.
pub const QUORUM: usize = 3;
/// So many attempts, nights or runs show a level and its spread.
pub const ENOUGH: usize = 5;
/// A doubt is not worth more attempts than this, unless they are brief ones.
pub const MOST_ATTEMPTS: usize = 10;
/// A group acts as one if this share of it does.
pub const NEARLY_ALL: f64 = 0.75;
/// Two changes, or two spreads, are alike within this factor.
pub const ALIKE: f64 = 2.0;

// Shares of a speed.
/// No comparison looks for a smaller drop, unless even less is allowed.
pub const LEAST_DROP: f64 = 0.01;
/// However little the others scatter, a figure within this of them is no outlier. However much, one beyond it is
/// a case of its own.
pub const WIDEST_NOISE: f64 = 0.05;
/// A reader would want to hear of such a difference.
pub const NOTABLE: f64 = 0.1;
/// An attempt that is slower by this is no noise.
pub const GROSS_MISS: f64 = 0.25;

/// So many gross misses are no passing disturbance, unless they are rarer than one in so many rounds.
pub const FEWEST_GROSS: usize = 2;
const ROUNDS_PER_GROSS: usize = 100;

/// Whether so few of the rounds can be chance.
pub fn is_rare(count: usize, rounds: usize) -> bool {
    count * ROUNDS_PER_GROSS < rounds
}

/// Whether so many gross misses in so many rounds fail a case.
pub fn is_recurring(gross_misses: usize, rounds: usize) -> bool {
    gross_misses >= FEWEST_GROSS && !is_rare(gross_misses, rounds)
}

pub fn is_like_size(one: f64, other: f64) -> bool {
    (1.0 / ALIKE..=ALIKE).contains(&(one / other))
}
