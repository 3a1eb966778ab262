//! The settings for a server, and the client that they describe.

use super::config_file::{ConfigFile, parse_folder, parse_jobs, parse_switch};
use super::project_cache::ProjectCache;
use cubinet_base::{Diagnostic, OrLog, Result, variable};
use cubinet_engine::Workers;
use cubinet_remote::{Address, Location, Token};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_FILES: usize = 64;

fn parse_address<T: FromStr<Err = String>>(text: &str) -> Result<Option<T>, String> {
    if text == "off" { Ok(None) } else { text.parse().map(Some) }
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "write a number of seconds from 0.1 to 600".to_owned())
}

fn parse_file(text: &str) -> Result<PathBuf, String> {
    match Path::new(text).is_absolute() || text.starts_with("~/") {
        true => parse_folder(text),
        false => Err("give its full path, as compilers run in many folders".to_owned()),
    }
}

/// Whether the user has named a cache or workers, or turned the cache off. A project then has no say.
pub fn is_chosen_by_user(config: &ConfigFile) -> Result<bool> {
    Ok(config.get("remote-cache", parse_address::<Location>)?.is_some()
        || config.get("remote-executor", parse_address::<Address>)?.flatten().is_some())
}

/// `None` if no server is named.
pub fn settings(config: &ConfigFile, project: Option<&ProjectCache>) -> Result<Option<cubinet_remote::Config>> {
    let executor: Option<Address> = config.get("remote-executor", parse_address)?.flatten();
    let of_user = config.get("remote-cache", parse_address)?.flatten().or(executor.clone().map(Location::from));
    let of_project = project.filter(|project| project.is_trusted == Some(true)).map(|project| project.location.clone());
    let Some(cache) = of_user.or(of_project) else { return Ok(None) };
    let workers = Workers {
        files: config.get("remote-jobs", parse_jobs)?.unwrap_or(DEFAULT_FILES),
        shares_cores: config.get("remote-share-cores", parse_switch)?.unwrap_or(true),
    };
    let identity = match (config.get("remote-client-cert", parse_file)?, config.get("remote-client-key", parse_file)?) {
        (None, Some(_)) => {
            let error = Diagnostic::usage("there is a client key with no certificate");
            return Err(error.help("set CUBINET_REMOTE_CLIENT_CERT"));
        }
        (certificate, key) => certificate.map(|certificate| (certificate.clone(), key.unwrap_or(certificate))),
    };
    let token = config.get("remote-token", |text| Ok(Token::Text(text.to_owned())))?;
    let may_write = config.get("remote-write", parse_switch)?.unwrap_or(false);
    let is_read_only = config.get("remote-read-only", parse_switch)?.unwrap_or(false) || !may_write;
    let mut settings = cubinet_remote::Config {
        cache,
        executor: executor.map(|address| (address, workers)),
        instance: config.get("remote-instance", cubinet_remote::Config::parse_instance)?.unwrap_or_default(),
        is_read_only,
        // The job's machine may be gone as soon as the build has ended.
        awaits_uploads: variable("CI").is_some_and(|value| !["0", "false"].contains(&value.as_str())),
        uses_credentials: true,
        asks_metadata: config.get("remote-metadata", parse_switch)?.unwrap_or(true),
        platform: config.get("remote-platform", cubinet_remote::Config::parse_platform)?.unwrap_or_default(),
        timeout: config.get("remote-timeout", parse_seconds)?.unwrap_or(DEFAULT_TIMEOUT),
        token: token.or(config.get("remote-token-file", parse_file)?.map(Token::File)),
        token_header: config.get("remote-token-header", cubinet_remote::Config::parse_header)?,
        ca_file: config.get("remote-ca-file", parse_file)?,
        identity,
    };
    if project.is_some() {
        // The user's secrets are meant for hosts of their own choice.
        (settings.token, settings.identity, settings.uses_credentials) = (None, None, !settings.cache.names_endpoint());
    }
    settings.refuse_exposed_token()?;
    Ok(Some(settings))
}

/// It shares no stream with us, as a build tool waits until a compiler's streams are closed.
pub fn start_background(cache: &Path) {
    let Ok(program) = std::env::current_exe() else { return };
    let mut command = Command::new(program);
    // This program's file may be named after a compiler.
    std::os::unix::process::CommandExt::arg0(&mut command, "cubinet");
    command.args(["cache", "upload", "--background"]).env("CUBINET_CACHE_DIR", cache);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(mut uploader) = command.spawn().or_log("start the uploader") {
        std::thread::Builder::new().spawn(move || uploader.wait()).or_log("wait for the uploader");
    }
}
