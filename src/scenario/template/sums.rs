//! Makes templates pay for the lists that they join. minijinja charges nothing for `a + b` and `a * n` on lists, and
//! copies the result only later. A list that is doubled a few dozen times would then fill the memory.

use minijinja::machinery::ast::{BinOp, BinOpKind, CallArg, Expr, Macro, Stmt};
use minijinja::machinery::{parse, parse_expr};
use minijinja::value::{Rest, ValueKind};
use minijinja::{Error, State, Value};

use super::lists::items;

/// The name under which templates call `paid`.
pub const PAID: &str = "_paid";

/// A list that only refers to its parts, built for one unit of fuel an item. Other values pass unchanged.
pub fn paid(state: &State, value: Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Iterable { items(state, &value).map(Value::from) } else { Ok(value) }
}

/// minijinja's filter of this name, with its result built and paid for.
pub fn chain(state: &State, first: Value, others: Rest<Value>) -> Result<Value, Error> {
    let chained = minijinja::filters::chain(state, first, others)?;
    let items = items(state, &chained)?;
    if chained.kind() != ValueKind::Map {
        return Ok(items.into());
    }
    Ok(Value::from_pairs(items.into_iter().map(|key| (key.clone(), chained.get_item(&key).unwrap_or_default()))))
}

/// The expression, with each `a + b` and `a * b` that could be a list written as `(a + b)|_paid`.
pub fn in_expression(text: &str) -> Result<String, Error> {
    Ok(rewritten(text, vec![&parse_expr(text)?]))
}

/// As `in_expression`, for a whole template.
pub fn in_template(text: &str) -> Result<String, Error> {
    let template = parse(text, "template", Default::default())?;
    let (mut statements, mut expressions) = (vec![&template], Vec::new());
    while let Some(statement) = statements.pop() {
        let (own, bodies) = parts_of_statement(statement);
        expressions.extend(own);
        statements.extend(bodies.into_iter().flatten());
    }
    Ok(rewritten(text, expressions))
}

fn rewritten(text: &str, mut expressions: Vec<&Expr<'_>>) -> String {
    let (closing, mut insertions) = (format!(")|{PAID}"), Vec::new());
    while let Some(expression) = expressions.pop() {
        if let Expr::BinOp(operation) = expression
            && may_be_list(operation)
        {
            let span = operation.span();
            insertions.extend([(span.start_offset as usize, "("), (span.end_offset as usize, &*closing)]);
        }
        expressions.extend(parts_of_expression(expression));
    }
    insertions.sort_unstable();
    let mut text = text.to_owned();
    insertions.into_iter().rev().for_each(|(at, insertion)| text.insert_str(at, insertion));
    text
}

/// A constant is a number or a text, and never a list.
fn may_be_list(operation: &BinOp<'_>) -> bool {
    let constants = [&operation.left, &operation.right].into_iter().filter(|side| matches!(side, Expr::Const(_)));
    matches!((operation.op, constants.count()), (BinOpKind::Add, 0) | (BinOpKind::Mul, 0 | 1))
}

type Parts<'a, 's> = (Vec<&'a Expr<'s>>, Vec<&'a Vec<Stmt<'s>>>);

fn parts_of_statement<'a, 's>(statement: &'a Stmt<'s>) -> Parts<'a, 's> {
    let of_macro = |own: &'a Macro<'s>| -> Parts<'a, 's> { (own.defaults.iter().collect(), vec![&own.body]) };
    match statement {
        Stmt::EmitRaw(_) => Parts::default(),
        Stmt::Template(own) => (Vec::new(), vec![&own.children]),
        Stmt::Block(own) => (Vec::new(), vec![&own.body]),
        Stmt::EmitExpr(own) => (vec![&own.expr], Vec::new()),
        Stmt::Set(own) => (vec![&own.expr], Vec::new()),
        Stmt::Import(own) => (vec![&own.expr], Vec::new()),
        Stmt::FromImport(own) => (vec![&own.expr], Vec::new()),
        Stmt::Extends(own) => (vec![&own.name], Vec::new()),
        Stmt::Include(own) => (vec![&own.name], Vec::new()),
        Stmt::ForLoop(own) => (own.filter_expr.iter().chain([&own.iter]).collect(), vec![&own.body, &own.else_body]),
        Stmt::IfCond(own) => (vec![&own.expr], vec![&own.true_body, &own.false_body]),
        Stmt::WithBlock(own) => (own.assignments.iter().map(|(_, value)| value).collect(), vec![&own.body]),
        Stmt::SetBlock(own) => (own.filter.iter().collect(), vec![&own.body]),
        Stmt::AutoEscape(own) => (vec![&own.enabled], vec![&own.body]),
        Stmt::FilterBlock(own) => (vec![&own.filter], vec![&own.body]),
        Stmt::Do(own) => (with_arguments(Some(&own.call.expr), &own.call.args), Vec::new()),
        Stmt::Macro(own) => of_macro(own),
        Stmt::CallBlock(own) => {
            let (defaults, body) = of_macro(&own.macro_decl);
            ([defaults, with_arguments(Some(&own.call.expr), &own.call.args)].concat(), body)
        }
    }
}

fn parts_of_expression<'a, 's>(expression: &'a Expr<'s>) -> Vec<&'a Expr<'s>> {
    match expression {
        Expr::Var(_) | Expr::Const(_) => Vec::new(),
        Expr::UnaryOp(own) => vec![&own.expr],
        Expr::GetAttr(own) => vec![&own.expr],
        Expr::BinOp(own) => vec![&own.left, &own.right],
        Expr::GetItem(own) => vec![&own.expr, &own.subscript_expr],
        Expr::Slice(own) => [&own.start, &own.stop, &own.step].into_iter().flatten().chain([&own.expr]).collect(),
        Expr::Compare(own) => own.ops.iter().map(|step| &step.expr).chain([&own.expr]).collect(),
        Expr::IfExpr(own) => own.false_expr.iter().chain([&own.test_expr, &own.true_expr]).collect(),
        Expr::Filter(own) => with_arguments(own.expr.as_ref(), &own.args),
        Expr::Test(own) => with_arguments(Some(&own.expr), &own.args),
        Expr::Call(own) => with_arguments(Some(&own.expr), &own.args),
        Expr::List(own) => own.items.iter().collect(),
        Expr::Tuple(own) => own.items.iter().collect(),
        Expr::Map(own) => own.keys.iter().chain(&own.values).collect(),
    }
}

fn with_arguments<'a, 's>(subject: Option<&'a Expr<'s>>, arguments: &'a [CallArg<'s>]) -> Vec<&'a Expr<'s>> {
    let values = arguments.iter().map(|argument| match argument {
        CallArg::Pos(value) | CallArg::Kwarg(_, value) | CallArg::PosSplat(value) | CallArg::KwargSplat(value) => value,
    });
    values.chain(subject).collect()
}

#[cfg(test)]
mod tests {
    use minijinja::{Environment, context};

    use super::super::{Scope, Template};

    #[test]
    fn paying_changes_no_result() {
        let texts = [
            "é {{ a + b * b - (a + b) * 2 }} {{ -a + -b }} {{ a * b ** 2 // 4 }} {{ a ~ b * a }} {{ not a + b }}",
            "{{ (l + l)[1:a + b] | list }} {{ 2 * l + l | reverse | list }} {{ l[a - a]+l[-1] }} {{ (a, b) + (b, a) }}",
            "{% for x in l +\n l if x * a > a %}{{ x if x + a is odd else 'a + b' }}{% endfor %} a + b",
            "{% macro f(x, y=a + b) %}{{ x * y }}{% endmacro %}{{ f(a*b) }} {{ f(a, y=b + b) }} {{ {'k': a + b}.k }}",
            "{{ l | chain(l, range(2)) | list }} {{ {'k': 1} | chain({'k': 2, 'j': 3}) | items | list }}",
        ];
        let mut scope = Scope::default();
        for (name, value) in [("a", 2.into()), ("b", 3.into()), ("l", vec![1, 2].into())] {
            scope.define(name, value);
        }
        for text in texts {
            let plain = Environment::new().render_str(text, context! { a => 2, b => 3, l => vec![1, 2] }).unwrap();
            assert_eq!(Template::new(text).unwrap().render(&scope).unwrap().to_string(), plain);
        }
    }
}
