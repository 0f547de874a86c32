"""What the commands say, as sections that a terminal or an HTML page shows. Nothing is public."""

from neutralcvx.report._audit import audit_caveats, audit_sections
from neutralcvx.report._comparison import comparison_section, save_comparison
from neutralcvx.report._obstacles import why_constant
from neutralcvx.report._page import write_page
from neutralcvx.report._requirements import requirement_findings
from neutralcvx.report._sections import Section
from neutralcvx.report._study import study_caveats, study_sections
