//! The path by which a test outside the crate can name each item.

use super::super::ty::PRIVATE;
use rustdoc_types::{Crate, Id, ItemEnum, ItemKind};
use std::collections::{HashMap, HashSet, VecDeque};

const PRELUDE: [&str; 6] = ["Option", "Result", "Box", "Vec", "String", "Clone"];

pub struct Names<'a> {
    described: &'a Crate,
    /// The shortest path, through any re-exports.
    public: HashMap<Id, String>,
}

/// A name that is a keyword has to be written raw.
pub fn escaped(name: &str) -> String {
    let is_a_word = name.chars().all(|letter| letter == '_' || letter.is_alphanumeric());
    if is_a_word && syn::parse_str::<syn::Ident>(name).is_err() { format!("r#{name}") } else { name.to_owned() }
}

impl<'a> Names<'a> {
    pub fn of(described: &'a Crate) -> Self {
        let root = described.index.get(&described.root).and_then(|root| root.name.clone()).unwrap_or_default();
        let (mut public, mut seen) = (HashMap::new(), HashSet::new());
        let mut modules = VecDeque::from([(described.root, root)]);
        while let Some((module, path)) = modules.pop_front() {
            let Some(ItemEnum::Module(its)) = described.index.get(&module).map(|item| &item.inner) else { continue };
            if !seen.insert(module) {
                continue;
            }
            for item in its.items.iter().filter_map(|id| described.index.get(id)) {
                let (id, name) = match &item.inner {
                    ItemEnum::Use(it) if it.is_glob => {
                        it.id.into_iter().for_each(|id| modules.push_front((id, path.clone())));
                        continue;
                    }
                    ItemEnum::Use(it) => (it.id, Some(&it.name)),
                    _ => (Some(item.id), item.name.as_ref()),
                };
                let Some((id, name)) = id.zip(name).filter(|(_, name)| *name != "_") else { continue };
                let path = format!("{path}::{}", escaped(name));
                modules.push_back((id, path.clone()));
                public.entry(id).or_insert(path);
            }
        }
        Self { described, public }
    }

    pub fn is_public(&self, id: Id) -> bool {
        self.public.contains_key(&id)
    }

    /// The types and modules of its dependencies that it passes on. rustdoc does not describe those.
    pub fn of_other_crates(&self) -> Vec<String> {
        let is_foreign = |id: &Id| {
            self.described.paths.get(id).is_some_and(|item| {
                item.crate_id != 0 && !is_std(&item.path[0]) && matches!(item.kind, ItemKind::Struct | ItemKind::Module)
            })
        };
        let mut paths: Vec<_> =
            self.public.iter().filter(|(id, _)| is_foreign(id)).map(|(_, path)| path.clone()).collect();
        paths.sort();
        paths
    }

    /// rustdoc gives the place where another crate's item is defined, which is often private. So that path is a guess.
    pub fn path(&self, id: Id) -> String {
        let defined =
            self.described.paths.get(&id).filter(|item| item.crate_id != 0).map_or(&[][..], |item| &item.path);
        match (self.public.get(&id), defined) {
            (_, [root, .., name]) if is_std(root) && PRELUDE.contains(&&**name) && defined[1] != "io" => name.clone(),
            (_, [root, module, inner, .., name]) if is_std(root) && ["atomic", "mpsc"].contains(&&**inner) => {
                format!("std::{module}::{inner}::{name}")
            }
            (_, [root, module, .., name]) if is_std(root) => format!("std::{module}::{name}"),
            (Some(path), _) => path.clone(),
            (None, [root, .., name]) => format!("{root}::{name}"),
            (None, _) => {
                let name = self.described.index.get(&id).and_then(|item| item.name.as_deref());
                format!("{PRIVATE}{}::{}", id.0, name.unwrap_or_default())
            }
        }
    }
}

fn is_std(root: &str) -> bool {
    ["std", "core", "alloc"].contains(&root)
}
