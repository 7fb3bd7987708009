"""Each kind of input, the roles that its columns play, and the column names recognised without a `columns` entry."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

Choice = tuple[tuple[str, ...], ...]  # groups of roles, one of which must be whole


@dataclass(frozen=True)
class InputKind:
    required: tuple[str, ...] = ()  # roles
    choices: tuple[Choice, ...] = ()
    optional: tuple[str, ...] = ()
    own_id: str | None = None  # the role that a column called `id` plays; elsewhere it may just number the rows
    is_listed: bool = True  # under `inputs`
    is_large: bool = False  # tasks read it, where the driver reads the others whole
    is_dated: bool = False  # it is taken in day by day, and its days outlive its files
    is_records: bool = False  # a row to a line, and about people
    is_traces: bool = False  # shuffled by user, which sets repeated records aside
    trusts_region: bool = False  # a column of region ids counts even beside coordinates
    outage_floor: float = 0.2  # of an hour's usual count; demand for trips swings widely

    @property
    def all(self) -> tuple[str, ...]:
        chosen = (role for choice in self.choices for group in choice for role in group)
        return tuple(dict.fromkeys((*self.required, *chosen, *self.optional)))

    def needed(self, present: Collection[str]) -> tuple[str, ...]:
        """The required roles, and of each choice the group that `present` comes nearest to completing."""

        def completeness(group: tuple[str, ...]) -> float:
            return sum(role in present for role in group) / len(group)

        return sum((max(choice, key=completeness) for choice in self.choices), self.required)


POINT = ("lon", "lat")
POINTS = (POINT, ("origin_lon", "origin_lat"), ("destination_lon", "destination_lat"))

PLACE_IDS = ("region", "stop", "tower")  # at which hourly counts may be given

_PLACED = (("geometry",), POINT, ("region",))
_COUNTED_AT = (*((role,) for role in PLACE_IDS), POINT)
_WHEN = (("time",), ("weekday", "hour"), ("day_type", "hour"))
_Hourly = partial(InputKind, is_large=True, is_dated=True)
_Records = partial(InputKind, is_large=True, is_dated=True, is_records=True)

INPUTS = {
    "signalling": _Records(("user", "time"), ((POINT, ("tower",)),), ("end",), is_traces=True, outage_floor=0.5),
    "towers": InputKind(
        ("tower", *POINT), optional=("valid_from", "valid_to", "azimuth", "beam", "range_m"), own_id="tower"
    ),
    "taxis": _Records(("vehicle", "time", *POINT, "occupied"), is_traces=True),
    "trips": _Records((), ((POINTS[1] + POINTS[2], ("origin", "destination")),), ("start", "end", "user", "count")),
    "flows": _Hourly((), (_COUNTED_AT, (("arrivals",), ("departures",)), _WHEN), trusts_region=True),
    "presence": _Hourly(("count",), (_COUNTED_AT, _WHEN), outage_floor=0.5),
    "transfers": InputKind(("hour", "origin", "destination", "rate"), is_large=True),
    "pois": InputKind(("category",), (_PLACED,), ("count",), is_large=True),
    "stops": InputKind(POINT, optional=("stop",), own_id="stop"),
    "labels": InputKind(("label",), (_PLACED,), ("fold", "share")),
    "attributes": InputKind(("region", "category", "count")),
    "regions": InputKind(("region", "geometry"), own_id="region", is_listed=False),
    "boundary": InputKind(("geometry",), is_listed=False),
    "exclude": InputKind(("geometry",), is_listed=False),
    "people": InputKind(("user",), is_listed=False),  # to forget
}

DATED = tuple(name for name, kind in INPUTS.items() if kind.is_dated)
RECORD_INPUTS = tuple(name for name, kind in INPUTS.items() if kind.is_records)
PERSONAL = frozenset({"user", "vehicle"})
TIMES = frozenset({"time", "start", "end", "valid_from", "valid_to"})
COORDINATES = frozenset(role for point in POINTS for role in point)
AMOUNTS = frozenset({"count", "rate", "arrivals", "departures", "share"})
OF_ANTENNAS = frozenset({"azimuth", "beam", "range_m"})  # numbers, of which a negative one may mean none
WORKING_DAY, WEEKEND_DAY, HOLIDAY = 7, 8, 9  # values of `day_type`, after the weekdays
MAY_BE_EMPTY = frozenset({"label", "category"})


def _trip_end(sides: str, parts: str) -> str:
    return " ".join(f"{side}{part} {part}{side}" for side in sides.split() for part in parts.split())


_LON, _LAT = "lon lng longitude long 经度 x", "lat latitude 纬度 y"
_FROM, _TO = "origin o start from pickup 起点 出发 上车", "destination dest d end to dropoff 终点 到达 下车"
_PLACE = "region regionid zone zoneid taz grid gridid station stationid stop stopid locationid id 区域 站点"

# In order of preference, as `plain_name` leaves them. A + joins the columns of a compound id.
_SYNONYMS = {
    "user": "userid uid imsi msisdn msid subscriber subscriberid deviceid imei phone cardid "
    "用户 用户id 用户编号 用户标识 用户号码 手机号 手机号码 卡号",
    "vehicle": "vehicleid taxi taxiid cab cabid carid vehiclenum plate medallion driverid "
    "车辆 车辆id 车辆编号 车牌 车牌号",
    "time": "timestamp datetime ts eventtime recordtime gpstime trackedat starttime stime times t "
    "时间 时间戳 日期时间 记录时间 定位时间 信令时间 开始时间",
    "start": "starttime startedat stime departuretime pickuptime pickupdatetime tpeppickupdatetime "
    "开始时间 出发时间 上车时间",
    "end": "endtime endedat finishedat etime stoptime dropofftime dropoffdatetime tpepdropoffdatetime "
    "结束时间 下车时间",
    "valid_from": "生效时间 启用时间",
    "valid_to": "validuntil 失效时间 停用时间",
    "azimuth": "azi azimuthangle antennaazimuth direction bearing 方位角 方向角",
    "beam": "beamwidth hbw horizontalbeamwidth 波瓣宽度 水平波瓣角 水平半功率角",
    "range_m": "range radius radiusm 覆盖半径",
    "lon": f"{_LON} stoplon gpslon gpslng celllon celllng wgs84lon wgs84lng easting",
    "lat": f"{_LAT} stoplat gpslat celllat wgs84lat northing",
    "tower": "towerid lac+ci lac+cellid lac+cid lac+cell lacid+cellid tac+eci tac+ci cgi ecgi eci cellid cell ci "
    "基站 基站id 基站编号 小区id",
    "occupied": "occupancy isoccupied openstatus haspassenger 载客 载客状态 是否载客",
    "origin": f"from o source pulocationid 起点 {_trip_end(_FROM, _PLACE)}",
    "destination": f"dest to d target dolocationid 终点 {_trip_end(_TO, _PLACE)}",
    "origin_lon": f"slon slng {_trip_end(_FROM, _LON)}",
    "origin_lat": f"slat {_trip_end(_FROM, _LAT)}",
    "destination_lon": f"elon elng {_trip_end(_TO, _LON)}",
    "destination_lat": f"elat {_trip_end(_TO, _LAT)}",
    "region": "regionid zoneid taz tazid gridid hex hexid h3 zone 区域 区域id 区域编号 网格编号",
    "arrivals": "arrival inflow dropoffs alightings exits tapouts totaltapoutvolume 到达量 流入 流入量 出站量",
    "departures": "departure outflow pickups boardings entries tapins totaltapinvolume 出发量 流出 流出量 进站量",
    "weekday": "星期",
    "day_type": "typeofday 日期类型",
    "share": "占比 比例",
    "hour": "hourofday 小时",
    "rate": "probability prob 概率 转移率",
    "count": "counts trips flow volume cnt n 数量 人数 次数",
    "category": "amenity fclass poitype type class 类别 大类 类型 分类",
    "label": "landuse use function class 标签 用地类型 用地性质 功能",
    "stop": "stopid stationid station 站点编号 站点",
    "geometry": "geom wkt thegeom wkb wkbgeometry geometrywkt",
}
DATE_NAMES = ("date", "day", "days", "dt", "日期")


def plain_name(name: str) -> str:
    """A column's name without case, spacing, punctuation or a unit in brackets."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", name)


def synonyms(name: str, role: str) -> list[list[str]]:
    """The columns that may play `role` in the input `name`, best first."""
    names = [plain_name(role), *_SYNONYMS.get(role, "").split()]
    if (name, role) == ("presence", "count"):
        names += ["people", "population", "persons", "users", "subscribers", "人口", "人口数", "用户数"]
    if INPUTS[name].own_id == role:
        names += ["id", "编号", "code", "name", "名称"]
    return [name.split("+") for name in names]
