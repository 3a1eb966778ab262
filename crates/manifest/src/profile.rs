//! Profiles: the five that stand for a level of optimisation, the ready ones on top of them, and a project's own.

use crate::node::{At, Node};
use cubinet_base::{Diagnostic, Result, SourceFile, TargetPlatform};
use std::sync::{Arc, LazyLock};

/// Every manifest is read on top of this one.
pub(crate) static READY: LazyLock<Node> = LazyLock::new(|| {
    let file = SourceFile { path: "ready profiles".into(), text: include_str!("profiles.toml").to_owned() };
    Node::parse(&Arc::new(file)).expect("the ready profiles are valid TOML")
});

/// What a profile inherits from in the end. It decides the optimisation and the debug information.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BaseProfile {
    #[default]
    Release,
    Debug,
    RelWithDebInfo,
    MinSizeRel,
    Dev,
}

impl BaseProfile {
    pub const ALL: [Self; 5] = [Self::Release, Self::Debug, Self::RelWithDebInfo, Self::MinSizeRel, Self::Dev];
    pub const NAMES: [&str; 5] = ["release", "debug", "relwithdebinfo", "minsizerel", "dev"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|profile| profile.name() == name)
    }

    pub fn has_debug_info(self) -> bool {
        matches!(self, Self::Debug | Self::RelWithDebInfo)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub base: BaseProfile,
    /// The profiles on top of `base`, each inheriting from the one before. The last is this one.
    derived: Vec<String>,
}

impl From<BaseProfile> for Profile {
    fn from(base: BaseProfile) -> Self {
        Self { base, derived: Vec::new() }
    }
}

impl Profile {
    pub fn name(&self) -> &str {
        self.derived.last().map_or(self.base.name(), String::as_str)
    }

    /// The names of all that it inherits from, base first, and then its own.
    pub fn lineage(&self) -> impl Iterator<Item = &str> {
        [self.base.name()].into_iter().chain(self.derived.iter().map(String::as_str))
    }

    /// `layers` are manifests, of which the later ones count more.
    pub(crate) fn resolve(layers: &[&Node], name: &str) -> Result<Self> {
        let (mut derived, mut next) = (Vec::new(), None::<At<String>>);
        loop {
            let name = next.as_ref().map_or(name, |next| &next.value);
            let place = next.as_ref().map(|next| &next.place);
            if let Some(base) = BaseProfile::named(name) {
                derived.reverse();
                return Ok(Self { base, derived });
            }
            if derived.iter().any(|known| known == name) {
                let error = Diagnostic::usage(format!("the profile `{name}` inherits from itself")).at(place);
                return Err(error.help("let one of them inherit from `release` or `debug`"));
            }
            let Some(parent) = parent_of(layers, name) else {
                let error = Diagnostic::usage(format!("there is no profile `{name}`")).at(place);
                return Err(error.suggest(name, names(layers)));
            };
            derived.push(name.to_owned());
            next = Some(parent.with(parent.text()));
        }
    }
}

fn parent_of<'a>(layers: &[&'a Node], name: &str) -> Option<&'a Node> {
    layers.iter().rev().find_map(|layer| layer.get("profile")?.get(name)?.get("inherits"))
}

/// All that can be asked for.
pub(crate) fn names<'a>(layers: &[&'a Node]) -> Vec<&'a str> {
    let declared = layers.iter().flat_map(|layer| layer.section("profile")).map(|(name, _)| name.value.as_str());
    cubinet_base::unique(BaseProfile::NAMES.into_iter().chain(declared))
}

/// Checks the profiles of the last of the `layers`.
pub(crate) fn check(layers: &[&Node]) -> Result<()> {
    let Some((own, below)) = layers.split_last() else { return Ok(()) };
    for (name, table) in own.section("profile") {
        let text = name.value.as_str();
        if BaseProfile::named(text).is_some() {
            let Some(parent) = table.get("inherits") else { continue };
            return Err(parent.error(format!("`{text}` inherits from no other")).help("give the profile another name"));
        }
        // It names a folder in `build/`, beside those of platforms.
        let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || text.len() > 100 || TargetPlatform::NAMES.contains(&text) {
            let help = "use up to 100 letters, digits, `-` and `_`, and not the name of a platform";
            return Err(name.error(format!("`{text}` cannot name a profile")).help(help));
        }
        if parent_of(layers, text).is_none() {
            let known: Vec<String> = names(below).into_iter().map(str::to_owned).collect();
            let help = match cubinet_base::nearest(text, &known) {
                Some(near) => format!("did you mean `{near}`? If not, add `inherits = \"release\"`"),
                None => "add `inherits = \"release\"`, or name another profile there".to_owned(),
            };
            return Err(name.error(format!("the profile `{text}` lacks `inherits`")).help(help));
        }
    }
    own.section("profile").iter().try_for_each(|(name, _)| Profile::resolve(layers, &name.value).map(drop))
}
