//! Functions and filters that arrange devices as TransferBench's presets do. They pay fuel before they build.

use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::value::Rest;
use minijinja::{Error, State, Value};

use super::errors::invalid;
use super::text::text_of;

fn items(state: &State, list: &Value) -> Result<Vec<Value>, Error> {
    list.try_iter()?.map(|item| state.consume_fuel(1).map(|()| item)).collect()
}

/// Each way to write the parts in a row, where a list stands for any of its items: `R0G0 R0G1 R1G0 R1G1`.
pub fn names(state: &State, parts: Rest<Value>) -> Result<Vec<Value>, Error> {
    let mut names = vec![String::new()];
    for part in parts.iter() {
        let is_single = part.as_str().is_some() || part.is_number();
        let choices = if is_single { vec![part.clone()] } else { items(state, part)? };
        let choices: Vec<String> = choices.iter().map(|choice| text_of(choice, None)).try_collect().map_err(invalid)?;
        let longer = names.iter().cartesian_product(&choices).map(|(name, choice)| {
            state.consume_fuel((1 + name.len() + choice.len()) as u64).map(|()| format!("{name}{choice}"))
        });
        names = longer.try_collect()?;
    }
    Ok(names.into_iter().map(Value::from).collect())
}

/// Every ordered pair of `count` players, each with itself too, as tables of `name` and `pairs`. If `at_once`, a turn
/// holds as many pairs as a round-robin tournament can without using a player twice; otherwise it holds one.
pub fn turns(state: &State, count: u16, at_once: Value) -> Result<Vec<Value>, Error> {
    const FUEL_PER_PAIR: u64 = 8;
    state.consume_fuel(u64::from(count).pow(2) * FUEL_PER_PAIR)?;
    let count = usize::from(count);
    // With an even count, the last player meets whoever the others' odd circle leaves over.
    let circle = count.saturating_sub(1) | 1;
    let turn_of = |a: usize, b: usize| match a.max(b) {
        _ if !at_once.is_true() => a * count + b,
        _ if a == b => 2 * circle,
        last if last == circle => 2 * (2 * a.min(b) % circle) + usize::from(a > b),
        _ => 2 * ((a + b) % circle) + usize::from(a > b),
    };
    let mut turns: BTreeMap<usize, Vec<Value>> = BTreeMap::new();
    for (a, b) in (0..count).cartesian_product(0..count) {
        turns.entry(turn_of(a, b)).or_default().push(vec![a, b].into());
    }
    let table =
        |(name, pairs): (usize, Vec<Value>)| Value::from_pairs([("name", name.into()), ("pairs", Value::from(pairs))]);
    Ok(turns.into_values().enumerate().map(table).collect())
}

/// Every `stride`th item, wrapping, and on from the next unvisited one: `0 2 4 6 1 3 5 7`.
pub fn strided(state: &State, list: &Value, stride: usize) -> Result<Vec<Value>, Error> {
    let mut left: Vec<Option<Value>> = items(state, list)?.into_iter().map(Some).collect();
    let mut order = Vec::with_capacity(left.len());
    for mut at in 0..left.len() {
        while let Some(item) = left[at].take() {
            order.push(item);
            at = (at + stride % left.len()) % left.len();
        }
    }
    Ok(order)
}

/// The subsets of `size` items, in the order of their bit masks.
pub fn subsets(state: &State, list: &Value, size: usize) -> Result<Vec<Value>, Error> {
    let items = items(state, list)?;
    if size > items.len() {
        return Ok(Vec::new());
    }
    let from_last = items
        .into_iter()
        .rev()
        .combinations(size)
        .map(|subset| state.consume_fuel(1 + size as u64).map(|()| subset.into_iter().rev().collect_vec().into()));
    from_last.process_results(|subsets| subsets.collect_vec().into_iter().rev().collect())
}

#[cfg(test)]
mod tests {
    use super::super::{Bindings, Template};
    use super::*;

    fn value(expression: &str) -> Value {
        Template::expression(expression).unwrap().render(&Bindings::default()).unwrap()
    }

    fn list(value: &Value) -> Vec<Value> {
        value.try_iter().unwrap().collect()
    }

    #[test]
    fn devices_come_in_transferbenchs_orders() {
        let orders = [
            ("range(8) | strided(2)", "[0, 2, 4, 6, 1, 3, 5, 7]"),
            ("range(8) | strided(3)", "[0, 3, 6, 1, 4, 7, 2, 5]"),
            ("range(6) | strided(4)", "[0, 4, 2, 1, 5, 3]"),
            ("[range(3) | strided(0), range(3) | strided(3), [] | strided(1)]", "[[0, 1, 2], [0, 1, 2], []]"),
            ("range(4) | subsets(2)", "[[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]]"),
            ("range(2) | subsets(9999999999)", "[]"),
            ("names('R', range(2), 'G', [0, 1]) | join(' ')", "R0G0 R0G1 R1G0 R1G1"),
        ];
        orders.into_iter().for_each(|(expression, order)| assert_eq!(value(expression).to_string(), order));
    }

    #[test]
    fn turns_hold_each_pair_once_and_no_player_twice() {
        for count in 1..=9 {
            let (turns, mut all) = (list(&value(&format!("turns({count}, true)"))), Vec::new());
            for turn in &turns {
                let pairs = list(&turn.get_attr("pairs").unwrap());
                assert!(pairs.iter().flat_map(|pair| list(pair).into_iter().dedup()).all_unique(), "{turn}");
                all.extend(pairs.iter().map(Value::to_string));
            }
            assert!(all.len() == count * count && all.iter().all_unique() && turns.len() <= 2 * count + 1);
        }
    }

    #[test]
    fn fuel_bounds_them_all() {
        for expression in ["range(64) | subsets(32)", "turns(9999, true)", "names(range(9999), range(9999))"] {
            let error = Template::expression(expression).unwrap().render(&Bindings::default()).unwrap_err();
            assert!(error.to_string().contains("template fuel"), "{expression}");
        }
    }
}
