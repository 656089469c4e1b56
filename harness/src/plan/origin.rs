//! Finds the suites of a run, and what each of their sources is built from.

use super::options::Selection;
use crate::error::{Error, Result};
use crate::source::cargo::{self, Choice, Workspace, nearest_manifest};
use crate::source::library::SharedLibrary;
use crate::source::{Origin, Toolchain, cmake};
use crate::suite::{self, Source, Suite};
use crate::text::did_you_mean;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct SuiteSource {
    pub suite: Arc<Suite>,
    /// Its place among the suite's sources.
    pub index: usize,
    pub source: Source,
    pub origin: Arc<dyn Origin>,
}

pub struct Finder<'a> {
    selection: &'a Selection,
    toolchains: HashMap<PathBuf, Toolchain>,
    host_toolchains: HashMap<PathBuf, Toolchain>,
    workspaces: HashMap<PathBuf, Workspace>,
    origins: HashMap<String, Arc<dyn Origin>>,
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn must_be_among<'a>(what: &str, mut names: impl Iterator<Item = &'a str>, known: Vec<&String>) -> Result<(), String> {
    let Some(unknown) = names.find(|name| known.iter().all(|other| other != name)) else { return Ok(()) };
    Err(format!("there is no {what} `{unknown}`{}", did_you_mean(unknown, known.into_iter().map(String::as_str))))
}

fn wishes_of(suite: &Suite) -> cargo::Wishes {
    let constructors = suite.keys.api_constructors.iter();
    cargo::Wishes {
        constructors: constructors
            .flat_map(|(name, codes)| codes.iter().map(|code| (name.0.clone(), code.0.clone())))
            .collect(),
        excluded: suite.keys.api_exclude.iter().map(|pattern| pattern.text.clone()).collect(),
    }
}

impl<'a> Finder<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self {
            selection,
            toolchains: HashMap::new(),
            host_toolchains: HashMap::new(),
            workspaces: HashMap::new(),
            origins: HashMap::new(),
        }
    }

    /// The manifest that cargo would use here.
    pub fn manifest(&self) -> Result<Option<PathBuf>> {
        let Some(given) = &self.selection.manifest_path else { return Ok(nearest_manifest(Path::new("."))) };
        given
            .canonicalize()
            .map(Some)
            .map_err(|error| Error::Usage(format!("--manifest-path {}: {error}", given.display())))
    }

    /// The working directory, if that is a CMake project and no flag names a cargo package.
    pub fn cmake_project(&self) -> Option<PathBuf> {
        std::env::current_dir().ok().filter(|here| self.selection.manifest_path.is_none() && cmake::is_project(here))
    }

    fn toolchain(&mut self, folder: &Path) -> Result<Toolchain> {
        if !self.toolchains.contains_key(folder) {
            self.toolchains.insert(folder.to_owned(), Toolchain::find(folder, self.selection.offline)?);
        }
        Ok(self.toolchains[folder].clone())
    }

    fn host_toolchain(&mut self, folder: &Path) -> Result<Toolchain> {
        if !self.host_toolchains.contains_key(folder) {
            self.host_toolchains.insert(folder.to_owned(), Toolchain::without_config(folder, self.selection.offline)?);
        }
        Ok(self.host_toolchains[folder].clone())
    }

    pub fn workspace(&mut self, manifest: &Path) -> Result<Workspace> {
        if !self.workspaces.contains_key(manifest) {
            let workspace =
                Workspace::load(&self.toolchain(parent(manifest))?, manifest, &self.selection.cargo_flags())?;
            self.workspaces.insert(manifest.to_owned(), workspace);
        }
        Ok(self.workspaces[manifest].clone())
    }

    /// The packages that the flags pick. A name from outside the workspace may still be a suite's source.
    pub fn picked(&self, workspace: &Workspace) -> Vec<cargo::Package> {
        let Selection { packages, workspace: all, .. } = self.selection;
        let picks = |package: &&cargo::Package| {
            *all || if packages.is_empty() { package.is_default } else { packages.contains(&package.name) }
        };
        workspace.packages.iter().filter(picks).cloned().collect()
    }

    pub fn sources(mut self) -> Result<Vec<SuiteSource>> {
        let mut sources = Vec::new();
        for (suite, own_packages) in self.suites()? {
            let suite = Arc::new(suite);
            let written =
                if suite.keys.sources.is_empty() { vec![Source::default()] } else { suite.keys.sources.to_vec() };
            for (index, source) in written.into_iter().enumerate() {
                let Some(origin) = self.origin(&suite, index, &source, own_packages.as_deref())? else { continue };
                let origin = Arc::clone(self.origins.entry(format!("{origin:?}")).or_insert(origin));
                sources.push(SuiteSource { suite: Arc::clone(&suite), index, source, origin });
            }
        }
        let packages = || self.workspaces.values().flat_map(|workspace| &workspace.packages);
        let known_packages = packages().map(|package| &package.name).collect();
        let known_targets = packages().flat_map(|package| &package.test_targets).collect();
        must_be_among("package", self.selection.packages.iter().map(String::as_str), known_packages)
            .map_err(Error::Usage)?;
        must_be_among("test target", self.selection.tests.iter().map(String::as_str), known_targets)
            .map_err(Error::Usage)?;
        Ok(sources)
    }

    /// Each suite, with the packages whose own it is.
    fn suites(&mut self) -> Result<Vec<(Suite, Option<Vec<String>>)>> {
        let read = |files: Vec<PathBuf>, own: Option<Vec<String>>| {
            files.into_iter().map(move |file| Ok((Suite::read(&file)?, own.clone())))
        };
        if !self.selection.suites.is_empty() {
            let expand = |path: &PathBuf| if path.is_dir() { suite::files_in(path) } else { Ok(vec![path.clone()]) };
            let mut files = self.selection.suites.iter().map(expand).collect::<Result<Vec<_>>>()?.concat();
            files.dedup();
            return read(files, None).collect();
        }
        if self.cmake_project().is_some() {
            let files = suite::files_in(Path::new("suites"))?;
            return if files.is_empty() { Ok(vec![(Suite::implicit(), None)]) } else { read(files, None).collect() };
        }
        let Some(manifest) = self.manifest()? else {
            let files = suite::files_in(Path::new("suites"))?;
            let nothing = || {
                Error::Usage(
                    "there is no Cargo.toml here or above, no CMakeLists.txt here, and no suites/*.yaml; pass --manifest-path or --suite"
                        .to_owned(),
                )
            };
            return if files.is_empty() { Err(nothing()) } else { read(files, None).collect() };
        };
        let workspace = self.workspace(&manifest)?;
        let (mut suites, mut without) = (Vec::new(), Vec::new());
        let picked = self.picked(&workspace);
        for package in &picked {
            let files = suite::files_in(&package.folder().join("suites"))?;
            if files.is_empty() || package.folder() == workspace.root {
                without.push(package.name.clone());
            } else {
                suites.extend(read(files, Some(vec![package.name.clone()])));
            }
        }
        if !without.is_empty() || picked.is_empty() {
            let files = suite::files_in(&workspace.root.join("suites"))?;
            suites.extend(files.is_empty().then(|| Ok((Suite::implicit(), Some(without.clone())))));
            suites.extend(read(files, Some(without)));
        }
        suites.into_iter().collect()
    }

    /// None if the flags leave the source out.
    fn origin(
        &mut self,
        suite: &Suite,
        index: usize,
        source: &Source,
        own_packages: Option<&[String]>,
    ) -> Result<Option<Arc<dyn Origin>>> {
        let selection = self.selection;
        let is_native = source.library.is_some() || source.cmake.is_some();
        let cmake_project = self.cmake_project_of(suite, source);
        if (is_native || cmake_project.is_some()) && (selection.picks_targets() || !selection.packages.is_empty()) {
            return Ok(None);
        } else if let Some(library) = source.library.clone() {
            let folder = suite.folder().canonicalize().unwrap_or_else(|_| suite.folder().to_owned());
            return Ok(Some(Arc::new(SharedLibrary { toolchain: self.host_toolchain(&folder)?, library, folder })));
        } else if let Some(folder) = cmake_project {
            let suite::Cmake { options, preset, .. } = source.cmake.clone().unwrap_or_default();
            return Ok(Some(Arc::new(cmake::Project {
                toolchain: self.host_toolchain(&folder)?,
                options: options.iter().map(|option| option.0.clone()).collect(),
                preset: preset.map(|name| name.0),
                source: folder,
            })));
        } else if is_native {
            let message = "there is no CMakeLists.txt for this source; name its folder with `cmake: { source: PATH }`";
            return Err(suite.error_at(&format!("sources.{index}.cmake"), message));
        }
        let written = source.cargo.clone().unwrap_or_default();
        let fault = |key: &str, message: &str| suite.error_at(&format!("sources.{index}.cargo.{key}"), message);
        let manifest = match &written.manifest {
            Some(path) => suite
                .folder()
                .join(path)
                .canonicalize()
                .ok()
                .map(|path| if path.is_dir() { path.join("Cargo.toml") } else { path }),
            None => self.own_manifest(suite)?,
        };
        let manifest = manifest.ok_or_else(|| {
            fault("manifest", "there is no Cargo.toml for this source; name one with `cargo: { manifest: PATH }`")
        })?;
        let workspace = self.workspace(&manifest)?;
        let names = |pick: &dyn Fn(&cargo::Package) -> bool| {
            workspace
                .packages
                .iter()
                .filter(|package| pick(package))
                .map(|package| package.name.clone())
                .collect::<Vec<_>>()
        };
        let members = names(&|_| true);
        let targets = workspace.packages.iter().flat_map(|package| &package.test_targets).collect();
        must_be_among("package", written.package.iter().map(|name| &**name), members.iter().collect())
            .map_err(|message| fault("package", &message))?;
        must_be_among("test target", written.test.iter().map(|name| &**name), targets)
            .map_err(|message| fault("test", &message))?;
        let mut packages = match own_packages {
            _ if written.workspace => members,
            _ if !written.package.is_empty() => written.package.iter().map(|name| name.0.clone()).collect(),
            _ if written.manifest.is_some() => names(&|package| package.is_default),
            Some(own) => own.to_vec(),
            None => self.picked(&workspace).into_iter().map(|package| package.name).collect(),
        };
        packages.retain(|name| selection.packages.is_empty() || selection.packages.contains(name));
        let in_suite = written.doctests.or(suite.keys.doctests).unwrap_or(false);
        let doctests = selection.doc || in_suite && !selection.picks_targets();
        let in_suite = written.api.or(suite.keys.api).unwrap_or(false);
        let api = (selection.api || in_suite && !selection.picks_targets()).then(|| wishes_of(suite));
        let choice = Choice { doctests, api, ..self.choice(&workspace, &written, manifest, packages) };
        let toolchain = self.toolchain(parent(&choice.manifest))?;
        let has_no_target = selection.picks_targets() && choice.takes_every_target();
        if choice.packages.is_empty() || has_no_target {
            return Ok(None);
        }
        Ok(Some(Arc::new(cargo::Packages { toolchain, workspace, choice, left_out: Default::default() })))
    }

    /// A source that names no kind is the CMake project above its suite's folder, or else the one here.
    fn cmake_project_of(&self, suite: &Suite, source: &Source) -> Option<PathBuf> {
        let above_suite = suite.path.as_ref().map(|_| suite.folder().join(".."));
        let folder = match &source.cmake {
            Some(suite::Cmake { source: Some(folder), .. }) => Some(suite.folder().join(folder)),
            Some(_) => {
                above_suite.into_iter().chain([".".into()]).find(|folder| folder.join("CMakeLists.txt").exists())
            }
            None if source.cargo.is_some() || source.library.is_some() || self.selection.manifest_path.is_some() => {
                None
            }
            None => above_suite.filter(|folder| cmake::is_project(folder)).or_else(|| self.cmake_project()),
        };
        folder?.canonicalize().ok()
    }

    /// A suite that lies in another project than the working directory is that project's.
    fn own_manifest(&self, suite: &Suite) -> Result<Option<PathBuf>> {
        let (here, beside_suite) = (self.manifest()?, nearest_manifest(suite.folder()));
        let is_elsewhere = |manifest: &PathBuf| {
            self.selection.manifest_path.is_none()
                && !self.selection.suites.is_empty()
                && !here.as_ref().is_some_and(|here| here.starts_with(parent(manifest)))
        };
        Ok(beside_suite.filter(is_elsewhere).or(here))
    }

    fn choice(
        &self,
        workspace: &Workspace,
        written: &suite::Cargo,
        manifest: PathBuf,
        packages: Vec<String>,
    ) -> Choice {
        let selection = self.selection;
        let chosen = || workspace.packages.iter().filter(|package| packages.contains(&package.name));
        let is_outer_package =
            packages.len() == 1 && chosen().all(|package| Some(&package.manifest) == selection.manifest_path.as_ref());
        let flags_apply = !selection.is_inherited || is_outer_package;
        let profile =
            |release: bool, name: Option<&str>| name.map(str::to_owned).or(release.then(|| "release".to_owned()));
        let features = written
            .features
            .iter()
            .map(|feature| &**feature)
            .chain(selection.features.iter().map(String::as_str).filter(|_| flags_apply));
        let features: std::collections::BTreeSet<_> =
            features.flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty()).collect();
        let (mut lib, mut tests) = (written.lib, written.test.iter().map(|name| name.0.clone()).collect::<Vec<_>>());
        if selection.picks_targets() {
            let takes_all = !lib && tests.is_empty();
            let exists = |name: &&String| {
                if takes_all {
                    chosen().any(|package| package.test_targets.contains(name))
                } else {
                    tests.contains(name)
                }
            };
            (lib, tests) =
                (selection.lib && (takes_all || lib), selection.tests.iter().filter(exists).cloned().collect());
        }
        Choice {
            features: features.into_iter().map(String::from).collect(),
            all_features: written.all_features || flags_apply && selection.all_features,
            no_default_features: written.no_default_features || flags_apply && selection.no_default_features,
            profile: profile(selection.release, selection.profile.as_deref())
                .filter(|name| flags_apply || name == "release")
                .or(profile(written.release, written.profile.as_deref())),
            flags: selection.cargo_flags(),
            doctests: false,
            api: None,
            manifest,
            packages,
            lib,
            tests,
        }
    }
}
