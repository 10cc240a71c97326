//! The files that Flux leaves out of a source: by `.sourceignore` files, and by the source's own `ignore`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

use super::job::{RenderFailure, text};

pub struct SourceIgnore<'a> {
    top: &'a Path,
    of_spec: Gitignore,
}

impl<'a> SourceIgnore<'a> {
    pub fn new(top: &'a Path, source_spec: &Value) -> Result<Self, RenderFailure> {
        let unreadable = |error| RenderFailure::failed(format!("its source's ignore cannot be read: {error}"));
        let mut rules = GitignoreBuilder::new(top);
        for line in text(&source_spec["ignore"]).lines() {
            rules.add_line(None, line).map_err(unreadable)?;
        }
        Ok(Self { top, of_spec: rules.build().map_err(unreadable)? })
    }

    /// The spec decides first, and then the nearest file with a rule that matches.
    pub fn leaves_out(&self, file: &Path) -> bool {
        if !file.starts_with(self.top) {
            return false;
        }
        let verdict = |rules: &Gitignore| {
            let matched = rules.matched_path_or_any_parents(file, false);
            (!matched.is_none()).then(|| matched.is_ignore())
        };
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(self.top));
        let by_files = || folders.find_map(|folder| verdict(&Gitignore::new(folder.join(".sourceignore")).0));
        verdict(&self.of_spec).or_else(by_files).unwrap_or(false)
    }

    /// Kustomize and Helm would read these files here, where Flux's do not have them.
    pub fn ensure_has(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), RenderFailure> {
        for path in paths {
            let path = path.as_ref();
            if path.is_file() && self.leaves_out(path) {
                let name = path.strip_prefix(self.top).unwrap_or(path).display();
                return Err(RenderFailure::failed(format!("it needs {name}, which Flux leaves out of its source")));
            }
        }
        Ok(())
    }
}
