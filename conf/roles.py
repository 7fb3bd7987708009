"""The roles of each input, and the column names that are recognised without a `columns` entry."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Roles:
    required: tuple[str, ...] = ()
    one_of: tuple[tuple[str, ...], ...] = ((),)  # one of these groups must be whole
    optional: tuple[str, ...] = ()

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.required, *(role for group in self.one_of for role in group), *self.optional)

    def needed(self, present: Collection[str]) -> tuple[str, ...]:
        """The required roles, and those of the group that `present` comes nearest to completing."""
        shares = [sum(role in present for role in group) / max(len(group), 1) for group in self.one_of]
        return self.required + self.one_of[shares.index(max(shares))]


POINT = ("lon", "lat")
POINTS = (POINT, ("origin_lon", "origin_lat"), ("destination_lon", "destination_lat"))

ROLES = {
    "signalling": Roles(("user", "time"), (POINT, ("tower",)), ("end",)),
    "towers": Roles(("tower", *POINT), optional=("valid_from", "valid_to")),
    "taxis": Roles(("vehicle", "time", *POINT, "occupied")),
    "trips": Roles((), (POINTS[1] + POINTS[2], ("origin", "destination")), ("start", "end", "user", "count")),
    "flows": Roles(("region", "arrivals", "departures"), (("time",), ("weekday", "hour"))),
    "transfers": Roles(("hour", "origin", "destination", "rate")),
    "pois": Roles(("category",), (("geometry",), POINT, ("region",)), ("count",)),
    "stops": Roles(POINT, optional=("stop",)),
    "labels": Roles(("label",), (("geometry",), POINT, ("region",)), ("fold",)),
    "attributes": Roles(("region", "category", "count")),
    "regions": Roles(("region", "geometry")),
    "boundary": Roles(("geometry",)),
    "exclude": Roles(("geometry",)),
    "people": Roles(("user",)),  # to forget
}

RECORD_INPUTS = frozenset({"signalling", "taxis", "trips"})  # a row to a line, and about people
PERSONAL = frozenset({"user", "vehicle"})
TIMES = frozenset({"time", "start", "end", "valid_from", "valid_to"})
COORDINATES = frozenset(role for point in POINTS for role in point)
AMOUNTS = frozenset({"count", "rate", "arrivals", "departures"})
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
    "arrivals": "arrival inflow dropoffs 到达量 流入 流入量",
    "departures": "departure outflow pickups 出发量 流出 流出量",
    "weekday": "星期",
    "hour": "hourofday 小时",
    "rate": "probability prob 概率 转移率",
    "count": "counts trips flow volume cnt n 数量 人数 次数",
    "category": "amenity fclass poitype type class 类别 大类 类型 分类",
    "label": "landuse use function class 标签 用地类型 用地性质 功能",
    "stop": "stopid stationid station 站点编号 站点",
    "geometry": "geom wkt thegeom wkb wkbgeometry geometrywkt",
}
_OWN_ID = {"towers": "tower", "stops": "stop", "regions": "region"}
DATE_NAMES = ("date", "day", "days", "dt", "日期")


def plain_name(name: str) -> str:
    """A column's name without case, spacing, punctuation or a unit in brackets."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", name)


def synonyms(name: str, role: str) -> list[list[str]]:
    """The columns that may play `role` in the input `name`, best first."""
    names = [plain_name(role), *_SYNONYMS.get(role, "").split()]
    if _OWN_ID.get(name) == role:  # elsewhere `id` may just number the rows
        names += ["id", "编号", "code", "name", "名称"]
    return [name.split("+") for name in names]
