//! From a rendered object back to the text that it was made from.

use std::collections::HashMap;
use std::sync::Arc;

use super::job::RenderJob;
use super::manifests::{Manifest, Manifests};
use super::part::Part;
use super::repository::{Repository, WrittenObject};
use crate::check::definition::{DocumentId, Place};
use crate::check::kustomize::is_kustomization;
use crate::check::spans::{self, Spans};
use crate::yaml::read;

/// Where a rendered object comes from.
#[derive(Clone)]
pub struct Trace {
    pub place: Place,
    /// Whether that is the object's own text, and every render of it was seen.
    pub is_editable: bool,
}

/// One for each document. What cannot be traced is put down to what rendered it.
pub fn all(part: &Part, manifests: &Manifests, repository: &mut Repository) -> Vec<Trace> {
    let mut places = Vec::new();
    for (ordinal, manifest) in manifests.documents.iter().enumerate() {
        let file = manifest.file.as_ref().and_then(|path| repository.number_of(path));
        places.push(match (&part.job, file) {
            (&RenderJob::Stream(file), _) | (RenderJob::File(_), Some(file)) => {
                Some(objects_in(file, repository)[ordinal].place.clone())
            }
            (RenderJob::Kustomize(_), Some(file)) if is_from_chart(manifest) => {
                Some(at_only_line(file, &repository.files[file].text, "helmCharts:"))
            }
            (RenderJob::Kustomize(_), Some(file)) => source_of(manifest, objects_in(file, repository)).cloned(),
            (RenderJob::Helm(_), Some(file)) => {
                Some(at_only_line(file, &repository.files[file].text, &format!("kind: {}", manifest.kind)))
            }
            (_, None) => None,
        });
    }
    // A base that is built twice gives two objects, and so does a wrong guess. Neither is edited.
    let mut uses = HashMap::<_, usize>::new();
    for place in places.iter().flatten() {
        *uses.entry(place.origin).or_default() += 1;
    }
    let trace = |(place, manifest): (Option<Place>, &Manifest)| match place {
        Some(place) if matches!(part.job, RenderJob::Helm(_)) || is_from_chart(manifest) => {
            Trace { place, is_editable: false }
        }
        Some(place) => Trace { is_editable: uses[&place.origin] == 1, place },
        None => Trace { place: part.place.clone(), is_editable: false },
    };
    places.into_iter().zip(&manifests.documents).map(trace).collect()
}

/// An object of a kustomization's `helmCharts` has that kustomization for its file.
fn is_from_chart(manifest: &Manifest) -> bool {
    manifest.file.as_deref().is_some_and(is_kustomization)
}

fn objects_in<'r>(file: usize, repository: &'r mut Repository) -> &'r [WrittenObject] {
    let (text, keys) = (&repository.files[file].text, repository.keys);
    repository.written.entry(file).or_insert_with(|| {
        let mut objects = Vec::new();
        read::objects(text, |node| {
            let spans = Arc::new(Spans::of(node, &spans::known_annotations(node, keys), text));
            let place = Place { origin: DocumentId { file, ordinal: objects.len() }, at: node.span.start, spans };
            let [kind, name, namespace] =
                ["kind", "metadata.name", "metadata.namespace"].map(|path| node.text_at(path).to_owned());
            objects.push(WrittenObject { kind, name, namespace, place });
        });
        objects
    })
}

/// Kustomize names the file, and not the document. The name may have gained a prefix or a suffix, or been replaced.
fn source_of<'w>(manifest: &Manifest, written: &'w [WrittenObject]) -> Option<&'w Place> {
    let mut candidates: Vec<_> = written.iter().filter(|object| object.kind == manifest.kind).collect();
    if candidates.len() > 1 {
        candidates.retain(|object| manifest.name.contains(&object.name));
        let longest = candidates.iter().map(|object| object.name.len()).max()?;
        candidates.retain(|object| object.name.len() == longest);
    }
    if candidates.len() > 1 {
        candidates.retain(|object| object.namespace == manifest.namespace);
    }
    match candidates[..] {
        [only] => Some(&only.place),
        _ => None,
    }
}

/// This line if the file has it just once, and else the file's beginning.
fn at_only_line(file: usize, template: &str, line: &str) -> Place {
    let is_whole_line = |at: &usize| {
        (*at == 0 || template[..*at].ends_with('\n'))
            && template[*at..].lines().next().is_some_and(|found| found.trim_end() == line)
    };
    let matches: Vec<_> = template.match_indices(line).map(|(at, _)| at).filter(is_whole_line).collect();
    match matches[..] {
        [at] => Place::of_span(file, at..at + line.len()),
        _ => Place::of_span(file, 0..0),
    }
}
