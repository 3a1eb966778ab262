//! What each package would hold, as far as that is known without a build.

use crate::{Format, Prepared, debs, sdist, tarballs};
use cubinet_base::Result;

pub struct Listed {
    pub format: Format,
    /// How its file's name starts.
    pub name: String,
    /// Sorted paths. In a tarball and a source package they start below the top folder.
    pub files: Vec<String>,
}

impl Prepared<'_> {
    pub fn list(&self) -> Result<Vec<Listed>> {
        let (packager, mut all) = (self.packager, Vec::new());
        if packager.has(Format::Wheel) {
            all.extend(self.wheels.iter().map(super::wheels::Planned::list).collect::<Result<Vec<_>>>()?);
        }
        if let Some(prefix) = &self.prefix {
            if packager.has(Format::Deb) {
                all.extend(debs::list(prefix)?);
            }
            if packager.has(Format::Tar) {
                all.extend(tarballs::list(prefix)?);
            }
        }
        if packager.has(Format::Sdist) {
            let files = sdist::contents(packager, &self.wheels)?.into_keys().collect();
            all.push(Listed { format: Format::Sdist, name: packager.about.pyproject.metadata.stem(), files });
        }
        for listed in &mut all {
            listed.files.sort();
            listed.files.dedup();
        }
        Ok(all)
    }
}
