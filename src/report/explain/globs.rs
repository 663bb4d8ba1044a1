//! Few globs for many cases.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::model::case::Origin;

/// One glob for the runs of each test, and for the groups of each check. It keeps the axes that they agree in.
pub fn globs_of<'a>(cases: impl IntoIterator<Item = (&'a Origin, &'a str)>) -> Vec<String> {
    let mut by_stem: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (test, id) in cases {
        let name = id.floor_char_boundary(test.id().len());
        let (stem, axes) = id.split_at(id[name..].find('[').map_or(id.len(), |at| name + at));
        let axes = axes.strip_prefix('[').and_then(|axes| axes.strip_suffix(']')).map(|axes| axes.split(','));
        let axes = axes.into_iter().flatten().collect_vec();
        let shared = by_stem.entry(stem).or_insert_with(|| axes.clone());
        if shared.len() != axes.len() {
            *shared = vec!["*"];
        }
        shared.iter_mut().zip(axes).filter(|(kept, axis)| *kept != axis).for_each(|(kept, _)| *kept = "*");
    }
    let globs = by_stem.into_iter().map(|(stem, axes)| match axes.into_iter().dedup().join(",") {
        axes if axes.is_empty() => stem.to_owned(),
        axes => format!("{stem}[{axes}]"),
    });
    globs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_axes_that_differ_become_stars() {
        let test = Origin { file: "f".into(), name: "t[1]".into(), ..Origin::default() };
        let ids = ["f/t[1][exe=D,a=0,b=1,n=1]", "f/t[1][exe=D,a=1,b=0,n=1]", "f/t[1]/sum[dst=G0]", "f/t[1]/all"];
        assert_eq!(globs_of(ids.map(|id| (&test, id))), ["f/t[1][exe=D,*,n=1]", ids[2], ids[3]]);
    }
}
