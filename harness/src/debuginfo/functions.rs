//! The functions of a Rust crate, from its source.
//!
//! A function that no test calls is in no binary, so only its text can show that it locks or uses atomics. That is a
//! guess from names: `lock`, an `Ordering`, or a call of such a function in the same file. It does not look into
//! macros, or behind a `cfg`.

use super::test_code::marks_a_test;
use crate::text::short_path;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Signature};

pub(super) const LOCKING_METHODS: [&str; 6] = ["lock", "try_lock", "read", "try_read", "write", "try_write"];
const ORDERINGS: [&str; 5] = ["Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"];

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Such as `cache::store::Map::get`.
    pub path: String,
    pub first_line: u32,
    pub last_line: u32,
    /// Where its text shows that it synchronises.
    pub synchronises_at: BTreeSet<u32>,
    pub is_test_code: bool,
    /// It takes `&self`, so threads can call it on one instance.
    pub shares_self: bool,
    /// Of what it calls on `self` or by a path, each with its line.
    calls: Vec<(String, u32)>,
}

/// By file.
#[derive(Default)]
pub struct Functions(pub BTreeMap<String, Vec<Function>>);

impl Functions {
    /// Follows the crate's modules from its root.
    pub fn add_crate(&mut self, name: &str, root: &Path) {
        let folder = root.parent().unwrap_or(root).to_owned();
        let mut pending = vec![(root.to_owned(), Scope { path: name.to_owned(), folder, ..Scope::default() })];
        while let Some((file, scope)) = pending.pop() {
            if let Entry::Vacant(place) = self.0.entry(short_path(&file)) {
                let collector = collect(&std::fs::read_to_string(&file).unwrap_or_default(), scope);
                pending.extend(collector.modules);
                place.insert(collector.functions);
            }
        }
    }

    /// The innermost one. In a file outside the crates that were added, its path starts at the file.
    pub fn at(&mut self, file: &str, line: u32) -> Option<&Function> {
        let functions = self.0.entry(file.to_owned()).or_insert_with(|| {
            let path = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let scope = Scope { path, is_conditional: true, ..Scope::default() };
            collect(&std::fs::read_to_string(file).unwrap_or_default(), scope).functions
        });
        let around = functions.iter().filter(|function| function.lines().contains(&line));
        around.max_by_key(|function| function.first_line)
    }
}

impl Function {
    pub fn between(path: &str, first_line: u32, last_line: u32) -> Self {
        Self { path: path.to_owned(), first_line, last_line, ..Self::default() }
    }

    fn lines(&self) -> RangeInclusive<u32> {
        self.first_line..=self.last_line
    }

    fn name(&self) -> &str {
        self.path.rsplit("::").next().unwrap_or_default()
    }
}

#[derive(Clone, Default)]
struct Scope {
    path: String,
    /// Where the files of its modules are.
    folder: PathBuf,
    is_test_code: bool,
    /// It may be no part of this build.
    is_conditional: bool,
}

#[derive(Default)]
struct Collector {
    scope: Scope,
    functions: Vec<Function>,
    modules: Vec<(PathBuf, Scope)>,
    /// The function whose body is being read.
    current: Option<Function>,
}

fn collect(source: &str, scope: Scope) -> Collector {
    let mut collector = Collector { scope, ..Collector::default() };
    if let Ok(file) = syn::parse_file(source) {
        collector.within("", &file.attrs, |collector| collector.visit_file(&file));
    }
    loop {
        let synchronising = collector.functions.iter().filter(|function| !function.synchronises_at.is_empty());
        let names: BTreeSet<String> = synchronising.map(|function| function.name().to_owned()).collect();
        let mut has_grown = false;
        for Function { calls, synchronises_at, .. } in &mut collector.functions {
            for (_, line) in calls.iter().filter(|(name, _)| names.contains(name)) {
                has_grown |= synchronises_at.insert(*line);
            }
        }
        if !has_grown {
            return collector;
        }
    }
}

fn line_of(syntax: &impl Spanned) -> u32 {
    syntax.span().start().line as u32
}

impl Collector {
    fn within(&mut self, name: &str, attributes: &[Attribute], read: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        if !name.is_empty() {
            self.scope.path += &format!("::{name}");
        }
        self.scope.is_test_code |= attributes.iter().any(marks_a_test);
        self.scope.is_conditional |= attributes.iter().any(|attribute| attribute.path().is_ident("cfg"));
        read(self);
        self.scope = outer;
    }

    fn function(&mut self, signature: &Signature, attributes: &[Attribute], body: &Block) {
        self.within(&signature.ident.to_string(), attributes, |this| {
            let shares_self =
                signature.receiver().is_some_and(|own| own.reference.is_some() && own.mutability.is_none());
            let outer = this.current.replace(Function {
                path: this.scope.path.clone(),
                first_line: line_of(&signature.fn_token),
                last_line: body.brace_token.span.close().end().line as u32,
                is_test_code: this.scope.is_test_code,
                shares_self,
                ..Function::default()
            });
            this.visit_block(body);
            this.functions.extend(std::mem::replace(&mut this.current, outer));
        });
    }

    fn certain_function(&mut self) -> Option<&mut Function> {
        self.current.as_mut().filter(|_| !self.scope.is_conditional && !self.scope.is_test_code)
    }
}

impl<'ast> Visit<'ast> for Collector {
    fn visit_item_mod(&mut self, module: &'ast syn::ItemMod) {
        let name = module.ident.to_string();
        self.within(&name, &module.attrs, |this| {
            this.scope.folder.push(&name);
            let files = [this.scope.folder.with_extension("rs"), this.scope.folder.join("mod.rs")];
            if let Some(file) = files.into_iter().find(|file| module.content.is_none() && file.is_file()) {
                this.modules.push((file, this.scope.clone()));
            }
            visit::visit_item_mod(this, module);
        });
    }

    fn visit_item_impl(&mut self, block: &'ast syn::ItemImpl) {
        let last = if let syn::Type::Path(own) = &*block.self_ty { own.path.segments.last() } else { None };
        let name = last.map(|segment| segment.ident.to_string()).unwrap_or_default();
        self.within(&name, &block.attrs, |this| visit::visit_item_impl(this, block));
    }

    fn visit_item_trait(&mut self, item: &'ast syn::ItemTrait) {
        self.within(&item.ident.to_string(), &item.attrs, |this| visit::visit_item_trait(this, item));
    }

    fn visit_item_fn(&mut self, item: &'ast syn::ItemFn) {
        self.function(&item.sig, &item.attrs, &item.block);
    }

    fn visit_impl_item_fn(&mut self, item: &'ast syn::ImplItemFn) {
        self.function(&item.sig, &item.attrs, &item.block);
    }

    fn visit_trait_item_fn(&mut self, item: &'ast syn::TraitItemFn) {
        item.default.iter().for_each(|body| self.function(&item.sig, &item.attrs, body));
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        if let Some(function) = self.certain_function() {
            let is_ordering = |argument: &Expr| last_name(argument).is_some_and(|name| ORDERINGS.contains(&&*name));
            // `stdout().lock()` is no state of the crate's.
            let is_on_a_field = matches!(*call.receiver, Expr::Field(_))
                || last_name(&call.receiver).is_some_and(|name| name == name.to_uppercase());
            let locks = call.args.is_empty() && is_on_a_field && LOCKING_METHODS.iter().any(|name| call.method == name);
            if locks || call.args.iter().any(is_ordering) {
                function.synchronises_at.insert(line_of(&call.method));
            } else if last_name(&call.receiver).is_some_and(|name| name == "self") {
                function.calls.push((call.method.to_string(), line_of(&call.method)));
            }
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &'ast syn::ExprCall) {
        if let (Some(function), Expr::Path(callee)) = (self.certain_function(), &*call.func) {
            let segments = &callee.path.segments;
            if segments.len() == 1 || segments[0].ident == "Self" {
                function.calls.extend(last_name(&call.func).map(|name| (name, line_of(&call.func))));
            }
        }
        visit::visit_expr_call(self, call);
    }
}

fn last_name(expression: &Expr) -> Option<String> {
    let Expr::Path(path) = expression else { return None };
    Some(path.path.segments.last()?.ident.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_functions_text_shows_whether_it_synchronises() {
        let source = "impl<T> Map<T> {
            fn get(&self) { self.0.lock(); }
            fn has(&self) { self.get(); }
            fn count() { COUNT.fetch_add(1, Ordering::Relaxed); }
            fn print(&self, file: File) { stdout().lock(); self.file.read(&mut []); other.get(); }
            #[cfg(windows)] fn elsewhere(&self) { self.0.lock(); }
        }
        #[cfg(test)] mod checks { fn helper() { LOCK.lock(); } }";
        let functions = collect(source, Scope { path: "store".to_owned(), ..Scope::default() }).functions;
        let found = functions.iter().filter(|function| !function.synchronises_at.is_empty());
        let found: Vec<_> = found.map(|function| (&*function.path, function.first_line)).collect();
        assert_eq!(found, [("store::Map::get", 2), ("store::Map::has", 3), ("store::Map::count", 4)]);
        assert!(functions.last().unwrap().is_test_code);
    }
}
