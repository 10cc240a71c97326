//! Where Reloader's releases differ in what they restart.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32, u32);

impl Version {
    /// What a Reloader is taken to be when its image does not say.
    pub const NEWEST_V1: Self = Self(1, u32::MAX, u32::MAX);

    /// From an image's tag, such as `v1.4.21` or `1.4.21-ubi`. A part that is left out stands for the newest.
    pub fn of_tag(tag: &str) -> Option<Self> {
        let numbers = tag.trim_start_matches('v').split(['-', '_', '+']).next()?;
        let mut parts = numbers.split('.').map(|part| part.parse().ok());
        // A mirror may tag its images by date or by build number.
        let major = parts.next()?.filter(|&major| major <= 2)?;
        let minor = parts.next().unwrap_or(tag.starts_with('v').then_some(u32::MAX))?;
        Some(Self(major, minor, parts.next().unwrap_or(Some(u32::MAX))?))
    }

    pub fn heeds_ignore(self) -> bool {
        self >= Self(1, 4, 6)
    }

    pub fn crashes_on_bad_pattern(self) -> bool {
        self <= Self(1, 4, 21)
    }

    pub fn reads_exclude_list_on_template(self) -> bool {
        self > Self(1, 4, 22)
    }

    /// v2 takes only `true` and `false` for `auto`, reads the exclude list from one map alone, counts a volume that
    /// nothing mounts, and takes its flags from variables too.
    pub fn is_v2(self) -> bool {
        self.0 >= 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_gives_a_version_only_when_it_looks_like_one_of_reloaders() {
        let table = [
            ("v1.4.21", Some(Version(1, 4, 21))),
            ("1.4.21-ubi", Some(Version(1, 4, 21))),
            ("v2.0.0-beta.1", Some(Version(2, 0, 0))),
            ("1.4", Some(Version(1, 4, u32::MAX))),
            ("v1", Some(Version::NEWEST_V1)),
            ("latest", None),
            ("2", None),
            ("2026.01.3", None),
            ("v1.x", None),
            ("", None),
        ];
        for (tag, expected) in table {
            assert_eq!(Version::of_tag(tag), expected, "{tag}");
        }
    }
}
