//! The flags that many commands share, and what they ask of the other crates.

use crate::ui::Terminal;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cubinet_base::{Diagnostic, Result, TargetPlatform, arch, size};
use cubinet_external::ToolOptions;
use cubinet_external::launcher::config::{Asked, LauncherConfig};
use cubinet_manifest::{CudaChoice, Manifest};
use cubinet_project::settings::parse_jobs;
use cubinet_project::{Context, Fetching, Kind, Members, Project, Settings};
use cubinet_toolchain::Request;
use std::path::PathBuf;

/// What decides a build's output.
#[derive(Args, Clone)]
#[command(next_help_heading = "What to build")]
pub struct Choices {
    /// release, debug, relwithdebinfo, minsizerel or dev; with a manifest also asan, ubsan, tsan, coverage and its own
    #[arg(long, default_value = "release")]
    pub profile: String,
    /// In a workspace: only this member; it may be repeated
    #[arg(short = 'p', long = "member", alias = "package", value_name = "NAME")]
    pub members: Vec<String>,
    /// Build in this folder, in place of build/
    #[arg(long, value_name = "DIR")]
    pub build_dir: Option<PathBuf>,
    /// Build for another machine. With `lock`, also lock for it; it may then be repeated
    #[arg(long, value_parser = platform())]
    pub platform: Vec<TargetPlatform>,
    /// GPU architectures in place of the manifest's, such as 80,90+ptx or native
    #[arg(long, value_name = "LIST")]
    pub arch: Vec<String>,
    /// The toolkit: a version, a range, system or none
    #[arg(long, value_name = "VERSION")]
    pub cuda: Option<String>,
    /// Set an option of the project
    #[arg(short = 'D', value_name = "OPTION=VALUE")]
    pub options: Vec<String>,
    /// Fail if cubinet.lock would have to change
    #[arg(long)]
    pub locked: bool,
    /// Download nothing
    #[arg(long)]
    pub offline: bool,
}

#[derive(Args, Clone)]
pub struct BuildFlags {
    #[command(flatten)]
    pub choices: Choices,
    /// How many compiler stages may run at once. Default: one for each core
    #[arg(short, long, value_name = "N", value_parser = parse_jobs, help_heading = HOW)]
    pub jobs: Option<usize>,
    /// The memory that all compiles together may use, such as 8G
    #[arg(long, value_name = "SIZE", value_parser = size::parse, help_heading = HOW)]
    pub memory: Option<u64>,
    /// After an error, go on with all that does not depend on it
    #[arg(short, long, help_heading = HOW)]
    pub keep_going: bool,
    /// Say what would run, and run nothing
    #[arg(short = 'n', long, help_heading = HOW)]
    pub dry_run: bool,
    /// Write build/timings.html, and build/trace.json for Perfetto
    #[arg(long, help_heading = HOW)]
    pub timings: bool,
    /// Show each command
    #[arg(short, long, help_heading = HOW)]
    pub verbose: bool,
}

const HOW: &str = "How to build";

/// The flag's folder, or else the variable's. That is for every project, so a relative one starts at the project's folder.
pub fn build_folder(project: &Project, flag: Option<&PathBuf>) -> Result<Option<PathBuf>> {
    let of_variable = || cubinet_base::variable("CUBINET_BUILD_DIR").map(|folder| project.folder.join(folder));
    flag.cloned().or_else(of_variable).map(|folder| project.build_folder(&folder)).transpose()
}

fn platform() -> impl TypedValueParser<Value = TargetPlatform> {
    PossibleValuesParser::new(TargetPlatform::NAMES).map(|name| TargetPlatform::named(&name).unwrap_or_default())
}

impl Choices {
    /// Where this command line names none, those of an outer Cubinet hold.
    fn asked(&self) -> Asked {
        let outer = LauncherConfig::inherited().map(|config| config.asked).unwrap_or_default();
        let arch = if self.arch.is_empty() { outer.arch } else { self.arch.clone() };
        Asked { arch, cuda: self.cuda.clone().or(outer.cuda) }
    }

    /// As another command line would give them, for a build on this machine.
    pub fn words(&self) -> Vec<String> {
        let mut words = vec![format!("--profile={}", self.profile)];
        words.extend(self.arch.iter().map(|list| format!("--arch={list}")));
        words.extend(self.cuda.iter().map(|cuda| format!("--cuda={cuda}")));
        words.extend(self.options.iter().map(|option| format!("-D{option}")));
        if self.offline {
            words.push("--offline".to_owned());
        }
        words
    }

    pub fn context(&self, project: Project, settings: Settings) -> Result<Context> {
        if self.platform.len() > 1 {
            return Err(Diagnostic::usage("a build is for one platform").help("run the command once for each"));
        }
        let option = |text: &String| {
            let (name, value) = text.split_once('=').unwrap_or((text, "true"));
            (name.to_owned(), value.to_owned())
        };
        let project = match project.kind {
            _ if self.members.is_empty() => project,
            Kind::Manifest => project.top(),
            _ => {
                return Err(Diagnostic::usage("only a cubinet.toml has members").help("name a target in place of `-p`"));
            }
        };
        let asked = self.asked();
        let request = Request {
            platform: self.platform.first().copied().unwrap_or_default(),
            profile: project.profile(&self.profile)?,
            members: self.members.clone(),
            build_folder: build_folder(&project, self.build_dir.as_ref())?,
            arch: asked.arch.iter().map(|list| arch::parse_list(list)).collect::<Result<Vec<_>>>()?.concat(),
            cuda: asked.cuda.as_deref().map(one_toolkit).transpose()?,
            options: self.options.iter().map(option).collect(),
            ..Request::default()
        };
        Context::new(project, request, settings, Fetching { offline: self.offline, locked: self.locked }, &Terminal)
    }
}

impl BuildFlags {
    pub fn context(&self) -> Result<Context> {
        let settings = self.settings()?;
        self.choices.context(Project::find()?, settings)
    }

    /// For a command that takes each member of a workspace as a project of its own. Without `-p`, those that `is_wanted` accepts.
    pub fn member_contexts(&self, is_wanted: impl Fn(&Manifest) -> bool) -> Result<Vec<Context>> {
        let (project, named) = (Project::find()?, &self.choices.members);
        let top = if named.is_empty() { project.folder.clone() } else { project.top().folder };
        let members = if project.kind == Kind::Manifest { Some(Members::load(&top)?) } else { None };
        let Some(members) = members.filter(|members| members.0.len() > 1) else { return Ok(vec![self.context()?]) };
        let mut contexts = Vec::new();
        for member in members.named(named)?.into_iter().filter(|member| !named.is_empty() || is_wanted(member)) {
            let project = Project { folder: member.folder.clone(), kind: Kind::Manifest };
            let mut context =
                Choices { members: Vec::new(), ..self.choices.clone() }.context(project, self.settings()?)?;
            members.options(&context.request.options)?;
            context.request.options.retain(|(name, _)| member.has_option(name));
            context.request.members = vec![member.project()?.name];
            contexts.push(context);
        }
        if contexts.is_empty() {
            return Err(Diagnostic::usage("no member of the workspace describes a package").help("name one with `-p`"));
        }
        Ok(contexts)
    }

    pub fn settings(&self) -> Result<Settings> {
        if self.choices.platform.contains(&TargetPlatform::Windows) && !self.dry_run {
            return Err(Diagnostic::usage("a build for Windows can be planned, but not run")
                .help("add `--dry-run`, which prints its commands"));
        }
        let settings = Settings::load()?;
        Ok(Settings { jobs: self.jobs.or(settings.jobs), memory: self.memory.or(settings.memory), ..settings })
    }

    pub fn tool_options(&self, targets: &[String], tool_args: &[String]) -> ToolOptions {
        let &Self { jobs, keep_going, dry_run, verbose, .. } = self;
        let (targets, tool_args) = (targets.to_vec(), tool_args.to_vec());
        ToolOptions { targets, tool_args, asked: self.choices.asked(), jobs, keep_going, dry_run, verbose }
    }
}

/// A comma joins the bounds of a range, and is easily taken for that of a list, as in `--python`.
fn one_toolkit(text: &str) -> Result<CudaChoice> {
    let parts: Vec<&str> = text.split(',').map(str::trim).collect();
    if parts.len() > 1 && parts.iter().all(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric())) {
        return Err(Diagnostic::usage(format!("`--cuda` takes one toolkit, and `{text}` is a list"))
            .help(format!("to make wheels for each, write `cuda = {parts:?}` under [wheel]")));
    }
    text.parse()
}
