//! `suite.toml`: what the files of a folder have in common.

use std::sync::Arc;

use super::platform::Platform;
use super::tree::{Node, Table};
use super::variables::Variables;
use super::waiver::read_waiver;
use crate::diagnostic::{Diagnostics, Source};
use crate::model::waiver::Waiver;

pub const FILE_NAME: &str = "suite.toml";

#[derive(Default)]
pub struct Suite {
    pub vars: Variables,
    pub defaults: Option<Node>,
    pub waivers: Vec<Waiver>,
    pub platforms: Vec<Platform>,
}

impl Suite {
    pub fn read(source: &Arc<Source>, errors: &mut Diagnostics) -> Option<Self> {
        let root = Node::parse(source, errors)?;
        let table = Table::new(&root, FILE_NAME, &["vars", "defaults", "waiver"], errors);
        Some(Self {
            vars: Variables::read(table, errors),
            defaults: table.inner("defaults", errors).cloned(),
            waivers: table.items("waiver").iter().filter_map(|waiver| read_waiver(waiver, errors)).collect(),
            platforms: Vec::new(),
        })
    }
}
