//! Values along time in bounded memory. When the slots run out, each two become one of twice the length.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

/// More points than a chart can show apart.
const MOST_SLOTS: usize = 120;

/// What a slot holds of all that happened within it.
pub trait Summary {
    fn absorb(&mut self, later: Self);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault, JsonSchema)]
pub struct Slots<T> {
    /// The length of a slot. It is a power of two, so the slots of different series line up.
    #[default(1)]
    seconds: u64,
    slots: Vec<Option<T>>,
}

fn together<T: Summary>(earlier: Option<T>, later: Option<T>) -> Option<T> {
    earlier.into_iter().chain(later).reduce(|mut earlier, later| {
        earlier.absorb(later);
        earlier
    })
}

impl<T: Summary> Slots<T> {
    /// `at` is in seconds from the start.
    pub fn add(&mut self, at: f64, value: T) {
        while at as u64 / self.seconds >= MOST_SLOTS as u64 {
            let mut short = std::mem::take(&mut self.slots).into_iter();
            self.slots = std::iter::from_fn(|| Some(together(short.next()?, short.next().flatten()))).collect();
            self.seconds *= 2;
        }
        let index = (at as u64 / self.seconds) as usize;
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = together(self.slots[index].take(), Some(value));
    }

    /// The slots that hold something, each with the second at which it begins.
    pub fn iter(&self) -> impl Iterator<Item = (f64, &T)> + Clone {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((index as f64 * self.seconds as f64, slot.as_ref()?)))
    }

    pub fn seconds(&self) -> f64 {
        self.seconds as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Summary for u32 {
        fn absorb(&mut self, later: Self) {
            *self += later;
        }
    }

    #[test]
    fn merging_loses_nothing_and_keeps_each_value_near_its_time() {
        let mut slots = Slots::default();
        (0..1000).for_each(|second| slots.add(f64::from(second), 1));
        slots.add(3800.0, 7);
        let all: Vec<(f64, u32)> = slots.iter().map(|(at, count)| (at, *count)).collect();
        assert_eq!((all[0], all[31], all[32]), ((0.0, 32), (992.0, 8), (3776.0, 7)));
        assert_eq!(all.iter().map(|(_, count)| count).sum::<u32>(), 1007);
    }
}
