//! Reads a crate's modules, and lists what each uses. Code under `#[cfg(test)]` is left out.

use std::collections::BTreeMap;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, UseTree};

/// A path in full, such as `crate::model::index` or `std::fs::read`. A macro's ends in `!`. The word `async` stands for
/// any asynchronous code.
#[derive(Debug)]
pub struct Use {
    pub module: String,
    pub path: String,
}

/// `read` gives the text of a file, by its path below `src`.
pub fn of_crate(read: &dyn Fn(&str) -> Option<String>) -> Vec<Use> {
    let mut uses = Vec::new();
    add_module(&["crate".to_owned()], &parse(&read("lib.rs").unwrap()), read, &mut uses);
    uses
}

fn parse(text: &str) -> Vec<Item> {
    syn::parse_file(text).unwrap().items
}

fn add_module(module: &[String], items: &[Item], read: &dyn Fn(&str) -> Option<String>, uses: &mut Vec<Use>) {
    let mut visitor = Visitor::default();
    for item in items {
        visitor.visit_item(item);
    }
    for path in &visitor.paths {
        uses.push(Use { module: module.join("::"), path: visitor.resolve(path, module).join("::") });
    }
    for child in visitor.children {
        let name = [module, &[child.ident.to_string()]].concat();
        let file = name[1..].join("/");
        match &child.content {
            Some((_, items)) => add_module(&name, items, read, uses),
            None => {
                let text = read(&format!("{file}.rs")).or_else(|| read(&format!("{file}/mod.rs")));
                add_module(&name, &parse(&text.unwrap_or_else(|| panic!("no file for {file}"))), read, uses);
            }
        }
    }
}

/// Gathers the paths of one module as they are written.
#[derive(Default)]
struct Visitor<'ast> {
    paths: Vec<Vec<String>>,
    /// What each imported name stands for.
    imports: BTreeMap<String, Vec<String>>,
    children: Vec<&'ast ItemMod>,
}

impl Visitor<'_> {
    fn resolve(&self, path: &[String], module: &[String]) -> Vec<String> {
        let mut path = path.to_vec();
        // An import may begin with another import. Each is followed once.
        let mut imports = self.imports.clone();
        while let Some(import) = imports.remove(&path[0]) {
            path.splice(..1, import);
        }
        let is_child = self.children.iter().any(|child| child.ident == path[0]);
        let is_relative = is_child || path[0] == "self" || path[0] == "super";
        let mut resolved = if is_relative { module.to_vec() } else { Vec::new() };
        for segment in path {
            match segment.as_str() {
                "self" => {}
                "super" => drop(resolved.pop()),
                _ => resolved.push(segment),
            }
        }
        resolved
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |segment: String| [prefix, &[segment]].concat();
        match tree {
            UseTree::Path(path) => self.add_use_tree(&extended(path.ident.to_string()), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use_tree(prefix, tree)),
            UseTree::Glob(_) => self.paths.push(extended("*".to_owned())),
            UseTree::Name(name) if name.ident == "self" => self.add_import(prefix.last().unwrap(), prefix.to_vec()),
            UseTree::Name(name) => self.add_import(&name.ident.to_string(), extended(name.ident.to_string())),
            UseTree::Rename(name) => self.add_import(&name.rename.to_string(), extended(name.ident.to_string())),
        }
    }

    fn add_import(&mut self, name: &str, path: Vec<String>) {
        // `use anyhow::anyhow` names a macro, and leaves the crate's name as it is.
        if path[0] != name {
            self.imports.insert(name.to_owned(), path.clone());
        }
        self.paths.push(path);
    }

    /// The arguments of a macro or of an attribute need not be Rust, so their paths are found token by token.
    fn add_tokens(&mut self, prefix: &[String], tokens: TokenStream) {
        let mut path = prefix.to_vec();
        let mut colons = 2;
        for token in tokens {
            let continues = colons == 2;
            colons = if is_punct(&token, ':') { colons % 2 + 1 } else { 0 };
            match token {
                TokenTree::Punct(_) if colons > 0 => {}
                TokenTree::Ident(word) if word == "async" || word == "await" => self.add_async(),
                TokenTree::Ident(word) if continues => path.push(word.to_string()),
                TokenTree::Ident(word) => self.add_path(std::mem::replace(&mut path, vec![word.to_string()])),
                TokenTree::Group(group) if continues && group.delimiter() == Delimiter::Brace => {
                    self.add_tokens(&std::mem::take(&mut path), group.stream());
                }
                TokenTree::Group(group) => {
                    self.add_path(std::mem::take(&mut path));
                    self.add_tokens(&[], group.stream());
                }
                _ if is_punct(&token, '!') => self.add_macro(std::mem::take(&mut path)),
                _ if is_punct(&token, ',') => {
                    self.add_path(std::mem::replace(&mut path, prefix.to_vec()));
                    colons = 2;
                }
                _ => self.add_path(std::mem::take(&mut path)),
            }
        }
        self.add_path(path);
    }

    /// A single word is a local name, or an import that is already listed.
    fn add_path(&mut self, path: Vec<String>) {
        if path.len() > 1 {
            self.paths.push(path);
        }
    }

    fn add_macro(&mut self, mut path: Vec<String>) {
        if let Some(name) = path.last_mut() {
            name.push('!');
            self.paths.push(path);
        }
    }

    fn add_async(&mut self) {
        self.paths.push(vec!["async".to_owned()]);
    }
}

impl<'ast> Visit<'ast> for Visitor<'ast> {
    fn visit_item(&mut self, item: &'ast Item) {
        let attributes: &[Attribute] = match item {
            Item::Const(item) => &item.attrs,
            Item::Enum(item) => &item.attrs,
            Item::Fn(item) => &item.attrs,
            Item::Impl(item) => &item.attrs,
            Item::Macro(item) => &item.attrs,
            Item::Mod(item) => &item.attrs,
            Item::Struct(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => &[],
        };
        match item {
            _ if is_test_only(attributes) => {}
            Item::Mod(child) => self.children.push(child),
            Item::Use(import) => self.add_use_tree(&[], &import.tree),
            Item::ExternCrate(import) => self.paths.push(vec![import.ident.to_string()]),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        if !matches!(item, ImplItem::Fn(function) if is_test_only(&function.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &'ast syn::Visibility) {}

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.add_path(segments(path));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.add_macro(segments(&call.path));
        self.add_tokens(&[], call.tokens.clone());
    }

    fn visit_meta_list(&mut self, attribute: &'ast syn::MetaList) {
        self.add_path(segments(&attribute.path));
        self.add_tokens(&[], attribute.tokens.clone());
    }

    fn visit_signature(&mut self, signature: &'ast syn::Signature) {
        if signature.asyncness.is_some() {
            self.add_async();
        }
        visit::visit_signature(self, signature);
    }

    fn visit_expr(&mut self, expression: &'ast syn::Expr) {
        match expression {
            syn::Expr::Async(_) | syn::Expr::Await(_) => self.add_async(),
            syn::Expr::Closure(closure) if closure.asyncness.is_some() => self.add_async(),
            _ => {}
        }
        visit::visit_expr(self, expression);
    }
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
