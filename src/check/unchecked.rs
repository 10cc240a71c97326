//! What `check` did not judge, and how it could.

use crate::yaml::location::Remark;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unchecked {
    pub cause: UncheckedCause,
    pub remark: Remark,
}

/// Reports list them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UncheckedCause {
    RenderFailed,
    Chart,
    HelmRelease,
    Application,
    FetchNeeded,
    ChartInKustomization,
    Template,
    Elsewhere,
    Patched,
    Uncertain,
    Encrypted,
    NearMiss,
    Unparsed,
    Link,
}

/// How to have it checked.
pub enum Remedy {
    /// Run `check` again with these flags too.
    Flags(&'static [&'static str]),
    /// Pipe the output of this command into `check`.
    Pipe(&'static str),
    /// No one command would do, and each remark says what is wrong.
    None,
}

impl UncheckedCause {
    pub fn of(self, remark: Remark) -> Unchecked {
        Unchecked { cause: self, remark }
    }

    /// A stable name, for programs.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    pub fn title(self) -> &'static str {
        self.row().1
    }

    pub fn remedy(self) -> Remedy {
        self.row().2
    }

    fn row(self) -> (&'static str, &'static str, Remedy) {
        let (render, pull) = (Remedy::Flags(&["--render"]), Remedy::Flags(&["--render", "--pull"]));
        match self {
            Self::RenderFailed => ("render-failed", "Renders that failed", Remedy::None),
            Self::Chart => ("chart", "Helm charts that were not rendered", render),
            Self::HelmRelease => ("helm-release", "HelmReleases that were not rendered", pull),
            Self::Application => ("application", "Argo CD Applications that were not rendered", pull),
            Self::FetchNeeded => ("fetch-needed", "Charts and bases that have to be fetched", pull),
            Self::ChartInKustomization => ("chart-in-kustomization", "Kustomizations with helmCharts", pull),
            Self::Template => ("template", "Templates that were not rendered", Remedy::Pipe("RENDER-COMMAND")),
            Self::Elsewhere => ("elsewhere", "Manifests outside the paths to check", Remedy::None),
            Self::Patched => ("patched", "Objects that a patch may change", render),
            Self::Uncertain => ("uncertain", "Objects that cannot be judged from the manifests alone", Remedy::None),
            Self::Encrypted => ("encrypted", "Encrypted objects", Remedy::Pipe("sops --decrypt FILE")),
            Self::NearMiss => ("near-miss", "Objects whose type may be misspelt", Remedy::None),
            Self::Unparsed => ("unparsed", "Files that do not parse, and do not look like manifests", Remedy::None),
            Self::Link => ("link", "Links that were not followed", Remedy::None),
        }
    }
}
