"""Fitting, auditing and comparing a user's table: what the commands do. Nothing is public."""

from neutralcvx.tables._audit import TableAudit, audit_table
from neutralcvx.tables._bounds import Level
from neutralcvx.tables._comparison import Case, compare_on, paper_case, table_case
from neutralcvx.tables._data import TableData, prepare_table
from neutralcvx.tables._drivers import Drivers
from neutralcvx.tables._fit import study_table
from neutralcvx.tables._measure import Measurement
from neutralcvx.tables._plan import plan_table
from neutralcvx.tables._pooling import Pooling
from neutralcvx.tables._requirements import FAILED, MET, NOT_SHOWN
from neutralcvx.tables._settings import Settings
from neutralcvx.tables._study import Measured, MeasuredFit, TableStudy
from neutralcvx.tables._viewpoints import Declared, Values, groups_to_pool
