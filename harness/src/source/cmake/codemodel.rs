//! What CMake says of a project's targets, through its file API.

use crate::cache;
use crate::error::{Context, Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const API: &str = ".cmake/api/v1";
const CLIENT: &str = "client-racehorse";
const QUERIES: [&str; 2] = ["codemodel-v2", "toolchains-v1"];

pub struct Codemodel {
    pub name: String,
    /// Empty for a build with no type.
    pub configuration: String,
    pub targets: Vec<Target>,
    /// The build folder of each CMakeLists.txt.
    pub folders: Vec<PathBuf>,
    pub cxx_compiler: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub name: String,
    id: String,
    #[serde(rename = "type")]
    kind: String,
    artifacts: Vec<Entry>,
    dependencies: Vec<Entry>,
    compile_groups: Vec<CompileGroup>,
    link: Link,
    paths: Paths,
}

/// Each of the API's lists has objects with one or two of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: String,
    path: PathBuf,
    define: String,
    fragment: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CompileGroup {
    language: String,
    compile_command_fragments: Vec<Entry>,
    includes: Vec<Entry>,
    defines: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Link {
    command_fragments: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct Paths {
    build: PathBuf,
}

/// CMake answers whenever it configures the folder.
pub fn ask(folder: &Path) -> Result<()> {
    QUERIES.iter().try_for_each(|query| cache::write(&folder.join(API).join("query").join(CLIENT).join(query), ""))
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let attempt = format!("read {}", file.display());
    serde_json::from_slice(&std::fs::read(file).cannot(&attempt)?).cannot(&attempt)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], |list| list)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn words(fragments: &[Entry]) -> impl Iterator<Item = String> {
    fragments.iter().flat_map(|entry| shlex::split(&entry.fragment).unwrap_or_default())
}

impl Codemodel {
    /// Of a generator's several configurations, it takes the one named, or else the first.
    pub fn read(folder: &Path, build_type: Option<&str>) -> Result<Self> {
        let replies = folder.join(API).join("reply");
        let is_index =
            |file: &PathBuf| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"index-"));
        let newest = cache::entries(&replies)?.into_iter().filter(is_index).max();
        let index: Value = read(&newest.ok_or_else(|| Error::Setup("cmake did not describe the project".to_owned()))?)?;
        let file_of = |reference: &Value| replies.join(text(&reference["jsonFile"]));
        let [model, toolchains] = QUERIES.map(|query| read::<Value>(&file_of(&index["reply"][CLIENT][query])));
        let (model, toolchains) = (model?, toolchains?);

        let named = list(&model["configurations"]).iter().find(|other| other["name"].as_str() == build_type);
        let configuration = named.unwrap_or(&model["configurations"][0]);
        let mut targets = Vec::new();
        for reference in list(&configuration["targets"]) {
            let mut target: Target = read(&file_of(reference))?;
            target.artifacts.iter_mut().for_each(|artifact| artifact.path = folder.join(&artifact.path));
            target.paths.build = folder.join(&target.paths.build);
            targets.push(target);
        }
        let cxx = list(&toolchains["toolchains"]).iter().find(|toolchain| toolchain["language"] == "CXX");
        Ok(Self {
            name: text(&configuration["projects"][0]["name"]).to_owned(),
            configuration: text(&configuration["name"]).to_owned(),
            cxx_compiler: cxx.map(|toolchain| text(&toolchain["compiler"]["path"]).into()),
            folders: list(&configuration["directories"]).iter().map(|it| folder.join(text(&it["build"]))).collect(),
            targets,
        })
    }

    pub fn builds(&self, file: &Path) -> bool {
        // A library with a version is a link to the file that has it in its name.
        let real = file.canonicalize().ok();
        let is_it = |made: &Path| made == file || real.is_some() && made.canonicalize().ok() == real;
        self.targets.iter().flat_map(Target::files).any(is_it)
    }

    /// The target, and then all that it depends on.
    pub fn with_dependencies<'a>(&'a self, target: &'a Target) -> Vec<&'a Target> {
        let (mut found, mut seen, mut next) = (vec![target], BTreeSet::new(), 0);
        while let Some(target) = found.get(next).copied() {
            let new = target.dependencies.iter().filter(|dependency| seen.insert(&dependency.id));
            found.extend(new.filter_map(|dependency| self.targets.iter().find(|other| other.id == dependency.id)));
            next += 1;
        }
        found
    }

    /// The flags that decide which GoogleTest a program's code sees, and how that lays out its classes.
    pub fn googletest_flags(&self, program: &Target) -> Vec<String> {
        let targets = self.with_dependencies(program);
        let groups =
            || targets.iter().flat_map(|target| &target.compile_groups).filter(|group| group.language == "CXX");
        let has = |folder: &Entry, header: &str| folder.path.join(header).exists();
        let naming_it = groups().find(|group| group.includes.iter().any(|folder| has(folder, "gtest/gtest.h")));
        let Some(group) = naming_it.or_else(|| groups().next()) else { return Vec::new() };

        let folders =
            group.includes.iter().filter(|folder| has(folder, "gtest") || has(folder, "absl") || has(folder, "re2"));
        let defines = group.defines.iter().map(|entry| format!("-D{}", entry.define));
        let mut flags: Vec<_> = words(&group.compile_command_fragments).chain(defines).collect();
        let starts =
            ["-std", "-fno-exceptions", "-fno-rtti", "-DGTEST_", "-D_GLIBCXX_", "-D_LIBCPP_", "-I", "--sysroot="];
        flags.retain(|flag| flag != "-I" && starts.iter().any(|start| flag.starts_with(start)));
        flags.extend(folders.map(|folder| format!("-I{}", folder.path.display())));
        flags
    }
}

impl Target {
    pub fn program(&self) -> Option<&Path> {
        self.artifacts.first().filter(|_| self.kind == "EXECUTABLE").map(|artifact| &*artifact.path)
    }

    /// Its program or its shared library.
    pub fn linked(&self) -> Option<&Path> {
        self.files().next().filter(|_| self.kind != "STATIC_LIBRARY")
    }

    /// Its program or its library.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.artifacts.iter().filter(|_| self.kind != "OBJECT_LIBRARY").map(|artifact| &*artifact.path)
    }

    /// The words of its link command, but for its objects.
    pub fn link_words(&self) -> impl Iterator<Item = String> {
        words(&self.link.command_fragments)
    }

    pub fn objects(&self) -> Vec<PathBuf> {
        let folder = self.paths.build.join(format!("CMakeFiles/{}.dir", self.name));
        let mut files = cache::files_below(&folder).unwrap_or_default();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "o"));
        files
    }
}
