//! Reads from a condition which values its names must have, so that it need not be tried on any others.

use std::collections::HashMap;

use minijinja::Value;
use minijinja::machinery::ast::{BinOpKind, Expr};
use minijinja::machinery::parse_expr;
use minijinja::value::ValueKind;

/// Two such values are equal in a template exactly if they are equal as keys of a map.
pub fn is_scalar(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Bool | ValueKind::Number | ValueKind::String)
}

/// Each `name == constant` that the expression joins with `and`. It cannot be true unless all of them are.
pub fn in_expression(text: &str) -> HashMap<String, Value> {
    let expression = parse_expr(text);
    let (mut terms, mut equalities) = (Vec::from_iter(&expression), HashMap::new());
    while let Some(term) = terms.pop() {
        let Expr::BinOp(operation) = term else { continue };
        match (operation.op, &operation.left, &operation.right) {
            (BinOpKind::ScAnd, left, right) => terms.extend([left, right]),
            (BinOpKind::Eq, Expr::Var(name), other) | (BinOpKind::Eq, other, Expr::Var(name)) => {
                equalities.extend(other.as_const().filter(is_scalar).map(|value| (name.id.to_owned(), value)));
            }
            _ => {}
        }
    }
    equalities
}
