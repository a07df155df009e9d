//! Holds `src/` to its design: which folder may import which, and no circle of imports among the files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, Item, Token, UseTree, Visibility};

/// A folder imports only from those before it.
const LAYERS: [&str; 8] = [
    "protocol",
    "kafka",
    "client",
    "server::engine",
    "server::ops",
    "server::http",
    "server::daemon",
    "server::cli",
];
/// These do no I/O. They import only each other, and none of `IO`.
const PURE: [&str; 3] = ["protocol", "kafka::state", "server::engine"];
const IO: &str = "tokio rdkafka rdkafka_sys sqlx axum tracing metrics std::fs std::thread std::process \
    std::net::TcpStream std::time::Instant std::time::SystemTime";
/// Each of these crates, and the one folder that may use it.
const CONFINED: [(&str, &str); 3] = [("rdkafka", "kafka"), ("rdkafka_sys", "kafka"), ("clap", "server::cli")];

/// What one file names, leaving its tests aside. Paths are joined by `::`, and start below the crate.
#[derive(Default)]
struct Module {
    path: String,
    children: BTreeSet<String>,
    imports: BTreeSet<String>,
    /// What each name that it imports stands for.
    names: BTreeMap<String, String>,
    /// By the name that it gives them, or `*`.
    reexports: BTreeMap<String, String>,
}

fn is_test(attributes: &[syn::Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
    conditions
        .any(|it| it.meta.require_list().unwrap().tokens.to_string().split(['(', ',']).any(|it| it == "test"))
}

fn is_in(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn leaves(tree: &UseTree, above: &[String]) -> Vec<(String, Vec<String>)> {
    let below = |name: &syn::Ident| [above, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => leaves(&path.tree, &below(&path.ident)),
        UseTree::Name(name) => vec![(name.ident.to_string(), below(&name.ident))],
        UseTree::Rename(name) => vec![(name.rename.to_string(), below(&name.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), above.to_vec())],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| leaves(tree, above)).collect(),
    }
}

impl Module {
    fn absolute(&self, segments: &[String]) -> String {
        let is_relative = ["self", "super"].contains(&&*segments[0]) || self.children.contains(&segments[0]);
        let mut path: Vec<&str> = self.path.split("::").filter(|it| is_relative && !it.is_empty()).collect();
        for segment in segments {
            match segment.as_str() {
                "crate" | "self" => {}
                "super" => drop(path.pop()),
                name => path.push(name),
            }
        }
        path.join("::")
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_test(&item.attrs) {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        for (name, segments) in leaves(&item.tree, &[]) {
            let path = self.absolute(&segments);
            self.names.insert(name.clone(), path.clone());
            if !matches!(item.vis, Visibility::Inherited) {
                self.reexports.insert(name, path.clone());
            }
            // A folder that only passes its files' items on does not depend on them.
            if matches!(item.vis, Visibility::Inherited) || !is_in(&path, &self.path) {
                self.imports.insert(path);
            }
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let mut segments: Vec<String> =
            path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if segments.len() > 1 {
            segments[0] = self.names.get(&segments[0]).unwrap_or(&segments[0]).clone();
            self.imports.insert(self.absolute(&segments));
        }
        visit::visit_path(self, path);
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        let derived = attribute.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated);
        derived.iter().flatten().for_each(|path| self.visit_path(path));
        visit::visit_attribute(self, attribute);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
        visit::visit_macro(self, call);
    }
}

struct Tree(BTreeMap<String, Module>);

impl Tree {
    fn of_source() -> Tree {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        Tree::read(&|module| {
            let stem = root.join(if module.is_empty() {
                "lib".into()
            } else {
                module.split("::").collect::<PathBuf>()
            });
            std::fs::read_to_string(stem.with_extension("rs"))
                .or(std::fs::read_to_string(stem.join("mod.rs")))
                .unwrap()
        })
    }

    fn read(text_of: &dyn Fn(&str) -> String) -> Tree {
        let (mut modules, mut unread) = (BTreeMap::new(), vec![String::new()]);
        while let Some(path) = unread.pop() {
            let file = syn::parse_file(&text_of(&path)).unwrap();
            let mut module = Module { path: path.clone(), ..Module::default() };
            for item in &file.items {
                if let Item::Mod(child @ syn::ItemMod { content: None, .. }) = item
                    && !is_test(&child.attrs)
                {
                    module.children.insert(child.ident.to_string());
                    unread.push(module.absolute(&[child.ident.to_string()]));
                }
            }
            module.visit_file(&file);
            modules.insert(path, module);
        }
        Tree(modules)
    }

    /// The file that defines what a path names. `None` for another crate's.
    fn home(&self, path: &str) -> Option<&str> {
        let module = self.0.values().rfind(|module| is_in(path, &module.path))?;
        let name = path[module.path.len()..].split("::").nth(1);
        match name.and_then(|name| module.reexports.get(name).or(module.reexports.get("*"))) {
            Some(original) if original != path => self.home(original).or(Some(&module.path)),
            _ => Some(&module.path),
        }
    }

    fn forbidden_imports(&self) -> Vec<String> {
        let layer = |path: &str| LAYERS.iter().position(|layer| is_in(path, layer));
        let is_pure = |path: &str| PURE.iter().any(|folder| is_in(path, folder));
        let is_forbidden = |file: &str, import: &str| match self.home(import) {
            Some(home) => layer(home) > layer(file) || is_pure(file) && !is_pure(home),
            None => {
                is_pure(file) && IO.split(' ').any(|io| is_in(import, io))
                    || CONFINED.iter().any(|(name, folder)| is_in(import, name) && !is_in(file, folder))
            }
        };
        let files = self.0.values().filter(|module| !["", "server"].contains(&&*module.path));
        let found = files.flat_map(|Module { path, imports, .. }| {
            assert!(layer(path).is_some(), "{path} is in no layer");
            imports
                .iter()
                .filter(move |import| is_forbidden(path, import))
                .map(move |import| format!("{path} uses {import}"))
        });
        found.collect()
    }

    /// Each file that is part of a circle, with the files of circles that it imports.
    fn circles(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let homes = |module: &Module| {
            module
                .imports
                .iter()
                .filter_map(|import| self.home(import))
                .filter(|&home| home != module.path)
                .collect()
        };
        let mut graph: BTreeMap<&str, BTreeSet<&str>> =
            self.0.values().map(|it| (&*it.path, homes(it))).collect();
        // What imports nothing, or is imported by nothing, is in no circle.
        loop {
            let before = graph.clone();
            graph.values_mut().for_each(|imports| imports.retain(|file| before.contains_key(file)));
            graph.retain(|file, imports| !imports.is_empty() && before.values().any(|it| it.contains(file)));
            if graph == before {
                return graph;
            }
        }
    }
}

#[test]
fn each_folder_imports_only_what_the_design_allows() {
    assert_eq!(Tree::of_source().forbidden_imports(), [""; 0]);
}

#[test]
fn the_files_form_no_circle_of_imports() {
    let tree = Tree::of_source();
    assert!(tree.circles().is_empty(), "{:#?}", tree.circles());
}

#[test]
fn a_forbidden_import_and_a_circle_are_found_however_they_are_written() {
    let tree = Tree::read(&|module| {
        String::from(match module {
            "" => "mod client; mod protocol;",
            "client" => "mod a; mod b; pub use a::A; pub use b::*;",
            "client::a" => "use super::B; #[derive(clap::Args)] pub struct A;",
            "client::b" => "fn f() { println!(\"{}\", crate::client::A::NAME) }",
            _ => {
                "use std::time::{Duration, Instant}; type A = crate::client::A; #[cfg(test)] mod tests { use tokio::spawn; }"
            }
        })
    });
    assert_eq!(
        tree.forbidden_imports(),
        ["client::a uses clap::Args", "protocol uses client::A", "protocol uses std::time::Instant"]
    );
    assert_eq!(tree.circles().into_keys().collect::<Vec<_>>(), ["client::a", "client::b"]);
}
