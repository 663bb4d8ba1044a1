//! Errors on their way into and out of minijinja.

use minijinja::ErrorKind;

use crate::diagnostic::Diagnostic;

pub fn invalid(why: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, why.to_string())
}

pub fn explain(error: minijinja::Error) -> Diagnostic {
    let cause = std::iter::successors(Some(&error), |&error| std::error::Error::source(error)?.downcast_ref()).last();
    let cause = cause.unwrap_or(&error);
    let message = cause.detail().map_or(cause.kind().to_string(), |detail| format!("{}: {detail}", cause.kind()));
    match cause.kind() {
        ErrorKind::OutOfFuel => Diagnostic::new(
            "this template is over the limit on template fuel (steps, and bytes built)",
            "use `each` or a sweep to repeat things",
        ),
        ErrorKind::UndefinedError => Diagnostic::new(
            message,
            "check indices and field names; guard what a machine may lack with `when` or `is defined`",
        ),
        _ => Diagnostic::new(message, "mend the template; it is Jinja, such as `G{{ (a + 1) % gpus }}`"),
    }
}
