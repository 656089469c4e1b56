//! Which packages, targets and features of a workspace to build.

use super::{Wishes, Workspace};
use std::path::PathBuf;

/// What to ask cargo for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub manifest: PathBuf,
    pub packages: Vec<String>,
    pub features: Vec<String>,
    pub all_features: bool,
    pub no_default_features: bool,
    pub profile: Option<String>,
    pub lib: bool,
    pub tests: Vec<String>,
    /// Besides the targets above.
    pub doctests: bool,
    /// Also the tests that we write.
    pub api: Option<Wishes>,
    /// Passed on as they are, such as `--locked`.
    pub flags: Vec<String>,
}

impl Choice {
    pub fn describe(&self) -> String {
        let mut features = self.features.clone();
        features.extend(self.all_features.then(|| "all".to_owned()));
        features.extend((!self.no_default_features).then(|| "default".to_owned()));
        let features = if features.is_empty() { "none".to_owned() } else { features.join(", ") };
        format!(
            "{} (profile {}; features: {features})",
            self.packages.join(", "),
            self.profile.as_deref().unwrap_or("test")
        )
    }

    pub fn takes_every_target(&self) -> bool {
        !self.lib && self.tests.is_empty()
    }

    pub(super) fn arguments(&self, workspace: &Workspace) -> Vec<String> {
        // A dev-dependency can bring in another version of a member, and its name alone is then ambiguous.
        let members = workspace.packages.iter().filter(|package| self.packages.contains(&package.name));
        let packages: Vec<_> = members.map(|package| format!("{}@{}", package.name, package.version)).collect();
        let each = |flag: &str, values: &[String]| values.iter().map(|value| format!("--{flag}={value}")).collect();
        let switches = [
            ("--lib", self.lib),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
        ];
        let switches = switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()).collect();
        let (features, profile) = (each("features", &self.features), each("profile", self.profile.as_slice()));
        [each("package", &packages), each("test", &self.tests), features, profile, switches, self.flags.clone()]
            .concat()
    }
}
