//! Makes the lock file hold all that another machine may need.

use crate::Context;
use cubinet_base::{Result, TargetPlatform};
use cubinet_fetch::Platform;
use cubinet_toolchain::{NO_CHOICE, Request};

pub struct LockOptions<'a> {
    pub update: bool,
    /// Whether the file must stay as it is.
    pub locked: bool,
    /// To lock for besides.
    pub platforms: &'a [TargetPlatform],
}

/// `resolve` chooses all that a request needs, which adds it to the pins. Returns whether the file has changed.
pub fn lock_all(context: &Context, options: &LockOptions, resolve: impl Fn(Request) -> Result<()>) -> Result<bool> {
    let Context { request, home, reporter, .. } = context;
    let pins = &home.pins;
    let cross = |platform| pins.all_or_nothing(|| resolve(Request { platform, ..request.clone() }));
    let native = |platform| pins.all_or_nothing(|| home.lock_platform(platform));
    resolve(request.clone())?;
    if options.update {
        // The other toolkits that the project has been built with stay locked.
        for asked in pins.asked_toolkits().filter(|asked| pins.toolkit(asked).is_none()) {
            let cuda = if asked == NO_CHOICE { None } else { Some(asked.parse()?) };
            resolve(Request { cuda, ..request.clone() })?;
        }
        pins.targets().try_for_each(cross)?;
    }
    if !options.locked {
        pins.platforms().try_for_each(native)?;
    }
    // A platform is both one to build on and one to build for. A registry may serve only one of the two.
    for target in options.platforms.iter().filter(|target| target.is_cross() && **target != TargetPlatform::Windows) {
        let machine = Platform::ALL.into_iter().find(|machine| machine.name() == target.name() && !options.locked);
        let lacking = match (machine.map(native), cross(*target)) {
            (None | Some(Err(_)), Err(error)) => return Err(error),
            (Some(Err(error)), Ok(())) => format!("builds on {target} itself: {error}"),
            (Some(Ok(())), Err(error)) => format!("cross builds for {target}: {error}"),
            _ => continue,
        };
        reporter.caution("Without", &lacking);
    }
    pins.save(&context.lock_folder)
}
