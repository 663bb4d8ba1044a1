//! The flags that choose cases, and the values that they are planned with.

use clap::Args;

use super::{flags, spelling};
use crate::diagnostic::Diagnostic;
use crate::model::options::{self, Spec};
use crate::model::selection::{Dialect, Selection};
use crate::model::setting::Setting;
use crate::model::units::Size;

fn parse_assignment(text: &str) -> Result<(String, String), Diagnostic> {
    let (name, value) = text.split_once('=').ok_or_else(|| Diagnostic::new("there is no `=`", "write NAME=VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn parse_option(text: &str) -> Result<(&'static Spec, Setting), Diagnostic> {
    let (name, value) = parse_assignment(text)?;
    let spec = Spec::named(&name)?;
    Ok((spec, spec.parse(&value)?))
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Choosing")]
pub struct Choosing {
    /// Only cases whose id matches; `*` and `?` are special, and several filters add up
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Only tests with this tag; several add up
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Change a variable that a `[vars]` table declares
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// Take limits from this file of the suite's `platforms` [default: the one that matches the hardware]
    #[arg(long, value_name = "NAME")]
    platform: Option<String>,
    /// The size of transfers that name none [default: 256M]
    #[arg(long)]
    size: Option<Size>,
    /// The TransferBench release whose memory letters the lines use [default: 1.72]
    #[arg(long, value_enum)]
    dialect: Option<Dialect>,
    /// Set an option for every test; `tb-suite options` lists them
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_option)]
    option: Vec<(&'static Spec, Setting)>,
    /// Take options from TransferBench's environment variables too, such as GFX_UNROLL
    #[arg(long)]
    env_options: bool,
}

impl Choosing {
    /// `base`, with what these flags say in place of its own.
    pub fn over(&self, mut base: Selection) -> Result<Selection, Diagnostic> {
        for spec in options::ALL.iter().filter(|_| self.env_options) {
            if let Some(value) = crate::sys::environment::text(spec.variable) {
                base.options.set(
                    spec,
                    spec.parse(&value).map_err(|error| error.note(format!("in the variable {}", spec.variable)))?,
                );
            }
        }
        self.option.iter().for_each(|(spec, setting)| base.options.set(spec, setting.clone()));
        base.set.extend(self.set.iter().cloned());
        let own_or = |own: &Vec<String>, base: Vec<String>| if own.is_empty() { base } else { own.clone() };
        Ok(Selection {
            filters: own_or(&self.filter, base.filters),
            tags: own_or(&self.tag, base.tags),
            platform: self.platform.clone().or(base.platform),
            size: self.size.map(|size| size.0).or(base.size),
            dialect: self.dialect.unwrap_or(base.dialect),
            ..base
        })
    }

    /// Whether any flag changes what is planned, rather than choosing among it.
    pub fn changes_plan(&self) -> bool {
        !self.set.is_empty()
            || self.platform.is_some()
            || self.size.is_some()
            || self.dialect.is_some()
            || !self.option.is_empty()
            || self.env_options
    }
}

/// The flags that plan a case the same way again.
pub fn selection_flags(selection: &Selection) -> Vec<String> {
    [
        flags("set", selection.set.iter().map(|(name, value)| format!("{name}={value}"))),
        flags("platform", &selection.platform),
        flags("size", selection.size.map(Size)),
        flags("dialect", Some(spelling(&selection.dialect)).filter(|_| selection.dialect != Dialect::default())),
        flags("option", selection.options.assignments()),
    ]
    .concat()
}
