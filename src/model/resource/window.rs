//! A weekly maintenance window, such as `Mon-Fri 22:00-06:00 Europe/Berlin`.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

#[derive(Clone, Debug)]
pub struct Window {
    /// The days on which it opens, from Monday.
    days: [bool; 7],
    opens: Time,
    /// On the next day, unless it is later than `opens`.
    closes: Time,
    zone: TimeZone,
}

impl Window {
    pub fn contains(&self, now: Timestamp) -> bool {
        let local = now.to_zoned(self.zone.clone());
        let (today, time) = (local.weekday().to_monday_zero_offset() as usize, local.time());
        if self.opens < self.closes {
            self.days[today] && (self.opens..self.closes).contains(&time)
        } else {
            (self.days[today] && time >= self.opens) || (self.days[(today + 6) % 7] && time < self.closes)
        }
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (days, hours, zone) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [days, hours, zone] => (days, hours, zone),
            [hours, zone] if hours.contains(':') => ("Mon-Sun", hours, zone),
            _ => return Err("expected [DAYS] HH:MM-HH:MM ZONE, such as Mon-Fri 22:00-06:00 Europe/Berlin".to_owned()),
        };
        let day = |name: &str| {
            DAYS.iter()
                .position(|day| name.eq_ignore_ascii_case(day))
                .ok_or(format!("{name:?} is no day: use Mon to Sun"))
        };
        let mut chosen = [false; 7];
        for range in days.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (day(first)?, day(last)?);
            (0..=(last + 7 - first) % 7).for_each(|offset| chosen[(first + offset) % 7] = true);
        }
        let time = |text: &str| Time::strptime("%H:%M", text.replace("24:00", "00:00")).ok();
        let times = hours.split_once('-').and_then(|(opens, closes)| time(opens).zip(time(closes)));
        let (opens, closes) = times.ok_or(format!("{hours:?} is not HH:MM-HH:MM"))?;
        let zone = TimeZone::get(zone)
            .map_err(|_| format!("{zone:?} is no time zone: use UTC or a name like Europe/Berlin"))?;
        Ok(Self { days: chosen, opens, closes, zone })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_follows_its_zone_and_runs_past_midnight() {
        // 4 January 2030 is a Friday, and Berlin is one hour ahead in winter and two in summer.
        let table = [
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2030-01-04T20:59:59Z", false),
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2030-01-04T21:00:00Z", true),
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2030-01-05T04:59:00Z", true),
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2030-01-05T21:30:00Z", false),
            ("Mon-Fri 22:00-06:00 Europe/Berlin", "2030-07-05T20:00:00Z", true),
            ("Sat-Mon,Wed 00:00-24:00 UTC", "2030-01-07T23:59:00Z", true),
            ("Sat-Mon,Wed 00:00-24:00 UTC", "2030-01-08T00:00:00Z", false),
            ("02:00-04:00 UTC", "2030-01-08T04:00:00Z", false),
        ];
        for (window, now, expected) in table {
            assert_eq!(window.parse::<Window>().unwrap().contains(now.parse().unwrap()), expected, "{window} {now}");
        }
        for bad in
            ["", "02:00-04:00", "Mon 02:00-04:00", "Mo 02:00-04:00 UTC", "25:00-04:00 UTC", "02:00-04:00 Mars/Base"]
        {
            assert!(bad.parse::<Window>().is_err(), "{bad}");
        }
    }
}
