//! Builds a project with Cubinet, in the folder of all its earlier builds, and plainly, in a new folder of that name.

use super::paused::Suspension;
use super::project::{self, Entry, Project};
use super::tools::Tools;
use crate::sandbox::{Ran, Sandbox, program};
use cubinet_base::paths;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::SystemTime;

const STUBS: &str = "stubs.map";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Manifest,
    /// make, with Cubinet before each compiler.
    Launcher,
    /// make, under `exec`.
    Exec,
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Manifest, Self::Launcher, Self::Exec];
}

#[derive(Default)]
pub struct Build {
    pub code: i32,
    /// By step or stream. A step that was up to date has none.
    pub messages: BTreeMap<String, String>,
    /// All that is not the project's own.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Those of them that an earlier build left.
    pub older: BTreeSet<String>,
}

pub struct Builder<'a> {
    pub sandbox: Sandbox,
    pub way: Way,
    pub tools: &'a Tools,
}

fn quoted_for_make(words: Vec<String>) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap().replace('$', "$$")
}

fn makefile(project: &Project) -> String {
    let [c, cxx, cuda, link] = ["c", "cxx", "cuda", "link"].map(|language| quoted_for_make(project.flags(language)));
    let common = format!("-O2 -DLEVEL={} -Ifirst -Isecond -Ivendor/../include -Iout -c $< -o $@", project.level);
    let (mut objects, mut rules) = (String::new(), String::new());
    for source in project.compiled_sources() {
        let (stem, ending) = source.strip_prefix("src/").unwrap().split_once('.').unwrap();
        let object = format!("out/{}.o", stem.replace('/', "-"));
        let (generated, command) = match ending {
            "c" => ("out/generated.h", format!("gcc -fPIC {c} $(CFLAGS) {common}")),
            "cpp" => ("", format!("g++ -fPIC {cxx} $(CXXFLAGS) {common}")),
            _ => ("", format!("$(NVCC) -Xcompiler=-fPIC {cuda} $(CUDAFLAGS) {common} $(ARCHS)")),
        };
        objects.insert_str(0, &format!(" {object}"));
        rules += &format!("{object}: {source} {generated}\n\t$(LAUNCHER) {command}\n");
    }
    // The runtime is left out, which would be most of the time and of the bytes.
    format!(
        "out/demo:{objects}\n\t$(LAUNCHER) g++ $^ {link} $(LDFLAGS) -shared -o $@\n\
         out/generated.h:\n\tsh generate.sh $@\n{rules}"
    )
}

impl Builder<'_> {
    fn toolkit_name(&self, project: &Project) -> &str {
        if project.has_cuda { &self.tools.toolkits[project.toolkit].name } else { "none" }
    }

    fn manifest(&self, project: &Project) -> String {
        let flags = ["c", "cxx", "cuda", "link"].map(|name| format!("{name}-flags = {:?}\n", project.flags(name)));
        format!(
            "project.name = 'demo'\ntoolchain.cuda = '{}'\n\
             [generate.header]\nrun = ['sh', 'generate.sh', '{{out}}/generated.h']\noutputs = 'generated.h'\n\
             [bin.demo]\nsources = 'src/**/*.c*'\nuses = 'generate.header'\ndefines = 'LEVEL={}'\narch = {:?}\n\
             include = ['first', 'second', 'vendor/../include']\n{}",
            self.toolkit_name(project),
            project.level,
            project.archs,
            flags.concat()
        )
    }

    fn files(&self, project: &Project) -> BTreeMap<String, Entry> {
        let (name, text) = match self.way {
            Way::Manifest => ("cubinet.toml", self.manifest(project)),
            Way::Launcher | Way::Exec => ("Makefile", makefile(project)),
        };
        let mut files = project.rendered();
        files.extend(
            [
                (name, text),
                ("out/.keep", String::new()),
                ("first/.keep", String::new()),
                ("second/.keep", String::new()),
            ]
            .map(|(name, text)| (name.to_owned(), Entry::File(text.into()))),
        );
        files
    }

    fn run(&self, project: &Project, words: &[String]) -> Ran {
        let path = format!("{}:{}", self.sandbox.path("tools").display(), std::env::var("PATH").unwrap());
        let mut command = self.sandbox.command(&words[0]);
        for name in ["MAKEFLAGS", "CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN"] {
            command.env_remove(name);
        }
        Ran::of(command.args(&words[1..]).env("PATH", path).envs(&project.variables))
    }

    fn cubinet(&self, project: &Project, line: &str) -> Ran {
        self.run(project, &[vec![program()], shlex::split(line).unwrap()].concat())
    }

    fn make(&self, project: &Project, launcher: &str) -> Ran {
        let gencode = |arch: &u32| format!(" -gencode=arch=compute_{arch},code=sm_{arch}");
        let archs: String = project.archs.iter().map(gencode).collect();
        let nvcc = &self.tools.toolkits[project.toolkit].nvcc;
        let settings = [format!("LAUNCHER={launcher}"), format!("NVCC={nvcc}"), format!("ARCHS={archs}")];
        self.run(project, &[&["make".to_owned(), "-sk".to_owned()], &settings[..]].concat())
    }

    /// The files that builds have written, but for Cubinet's own.
    fn outputs(&self, project: &Project) -> BTreeMap<String, SystemTime> {
        let is_cubinets = |name: &str| [".cubinet", "cubinet.lock", "compile_commands.json", STUBS].contains(&name);
        let entries = walkdir::WalkDir::new(&self.sandbox.folder).into_iter();
        let entries = entries.filter_entry(|entry| !is_cubinets(&paths::name(entry.path()))).flatten();
        let named = |entry: walkdir::DirEntry| {
            let name = paths::text(entry.path().strip_prefix(&self.sandbox.folder).unwrap());
            (name, entry.metadata().unwrap().modified().unwrap())
        };
        let own = self.files(project);
        entries
            .filter(|entry| entry.file_type().is_file())
            .map(named)
            .filter(|(name, _)| !own.contains_key(name))
            .collect()
    }

    fn with_files(&self, project: &Project, build: Build, before: &BTreeMap<String, SystemTime>) -> Build {
        let outputs = self.outputs(project);
        let older = outputs.iter().filter(|(name, time)| before.get(*name) == Some(time)).map(|(name, _)| name.clone());
        let files = outputs.keys().map(|name| (name.clone(), self.sandbox.bytes(name))).collect();
        Build { older: older.collect(), files, ..build }
    }

    /// `last` is the project as it was last built.
    pub fn with_cubinet(&self, project: &Project, last: Option<&Project>) -> Build {
        project::write(&self.sandbox, &self.files(project), &last.map(|last| self.files(last)).unwrap_or_default());
        let keeps_outputs = last.is_some_and(|last| match self.way {
            Way::Manifest => last.cleanings == project.cleanings,
            Way::Launcher => false,
            // make does not follow the other edits, and `exec` answers for these.
            Way::Exec => {
                last != project
                    && *project == Project { toolkit: project.toolkit, archs: project.archs, ..last.clone() }
            }
        });
        if !keeps_outputs {
            self.outputs(project).keys().for_each(|name| fs::remove_file(self.sandbox.path(name)).unwrap());
        }
        let before = self.outputs(project);
        let build = match self.way {
            Way::Manifest => of_steps(self.cubinet(project, "build --offline --keep-going")),
            Way::Launcher => of_make(self.make(project, &program())),
            Way::Exec => {
                let archs: Vec<String> = project.archs.iter().map(u32::to_string).collect();
                let arch = if project.has_cuda { format!("--arch {}", archs.join(",")) } else { String::new() };
                let line = format!("exec --offline --cuda {} {arch} -- make -sk", self.toolkit_name(project));
                let mut ran = self.cubinet(project, &line);
                let summary = regex::Regex::new(r" +(Finished|Stopped) make ").unwrap().find(&ran.stderr);
                ran.stderr.truncate(summary.map_or(ran.stderr.len(), |found| found.start()));
                of_make(ran)
            }
        };
        self.with_files(project, build, &before)
    }

    pub fn plainly(&self, project: &Project) -> Build {
        let _suspension = Suspension::of(&self.sandbox);
        let (folder, aside) = (&self.sandbox.folder, self.sandbox.beside("aside"));
        fs::rename(folder, &aside).and_then(|()| fs::create_dir(folder)).unwrap();
        project::write(&self.sandbox, &self.files(project), &BTreeMap::new());
        let build = if self.way == Way::Manifest {
            self.run_planned_commands(project)
        } else {
            of_make(self.make(project, ""))
        };
        let build = self.with_files(project, build, &BTreeMap::new());
        fs::remove_dir_all(folder).and_then(|()| fs::rename(aside, folder)).unwrap();
        build
    }

    /// The commands are those that a dry run prints, with the project's own spelling of what it asks for.
    fn run_planned_commands(&self, project: &Project) -> Build {
        let planned = self.cubinet(project, "build --offline --dry-run --json");
        if planned.code != 0 {
            return of_steps(planned);
        }
        let mut build = Build::default();
        for step in planned.json()["steps"].as_array().unwrap() {
            let label = step["label"].as_str().unwrap();
            let Ok(mut words) = serde_json::from_value::<Vec<String>>(step["command"].clone()) else { continue };
            // No plain tool writes this script, so the link takes Cubinet's.
            if let Some(script) = words.iter().find(|word| word.ends_with(STUBS)) {
                let text = fs::read(self.sandbox.beside("aside").join(script)).unwrap_or(b"{ local: none; };".into());
                paths::write_if_changed(&self.sandbox.path(script), &text).unwrap();
            }
            let variable = match label {
                "src/main.c" => "CFLAGS",
                _ if label.ends_with(".cpp") => "CXXFLAGS",
                _ if label.ends_with(".cu") => "CUDAFLAGS",
                "bin/demo" if build.code != 0 => continue,
                "bin/demo" => "LDFLAGS",
                _ => "",
            };
            paths::create_parent(&self.sandbox.path(words.last().unwrap())).unwrap();
            let missing = project.variables.get(variable).filter(|flag| !words.contains(flag));
            words.extend(missing.cloned());
            if label == "src/main.c" && !words.iter().any(|word| word.contains("sdk")) {
                words.insert(1, "-Ivendor/../include".to_owned());
            }
            let ran = self.run(project, &words);
            // With an option such as `-dumpmachine`, a compiler succeeds and writes nothing.
            let object = words.iter().skip_while(|word| *word != "-o").nth(1).filter(|output| output.ends_with(".o"));
            let has_failed = ran.code != 0 || object.is_some_and(|object| !self.sandbox.path(object).exists());
            build.code |= i32::from(has_failed);
            build.messages.insert(label.to_owned(), step_messages(has_failed, &(ran.stdout + &ran.stderr)));
        }
        build
    }
}

fn step_messages(has_failed: bool, text: &str) -> String {
    format!("{}\n{text}", if has_failed { "(failed)" } else { "(succeeded)" })
}

fn of_make(ran: Ran) -> Build {
    let messages = [("stdout".to_owned(), ran.stdout), ("stderr".to_owned(), ran.stderr)].into();
    Build { code: ran.code, messages, ..Build::default() }
}

/// What a step printed follows the line that names it.
fn of_steps(ran: Ran) -> Build {
    let status =
        regex::Regex::new(r"(?m) {3,}(Generated|Compiled|Listed|Linked|Cached|Failed|Finished|Stopped) (.*)\n")
            .unwrap();
    // After the tool's own words, Cubinet may name the key of the manifest that would mend the failure.
    let advice = regex::Regex::new(r"(?m)^error: .*\n *--> cubinet.toml:").unwrap();
    let lines: Vec<_> = status.captures_iter(&ran.stderr).collect();
    let mut build = Build { code: ran.code, ..Build::default() };
    for pair in lines.windows(2) {
        let text = &ran.stderr[pair[0].get_match().end()..pair[1].get_match().start()];
        let text = text.split("error: the compiler wrote no object").next().unwrap();
        let text = advice.split(text).next().unwrap();
        build.messages.insert(pair[0][2].to_owned(), step_messages(&pair[0][1] == "Failed", text));
    }
    build.messages.retain(|label, _| !label.starts_with("the kernel stubs"));
    if lines.is_empty() {
        build.messages.insert("the plan".to_owned(), ran.stderr);
    }
    build
}
