<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="tensorcmp" tests="1" failures="0" errors="0">
<testsuite name="tensorcmp" tests="1" failures="0" errors="0" skipped="0">
<testcase classname="tensorcmp" name="a"></testcase>
<system-out>PASS a  f32 [8]&#10;  rule      auto:rtol=5e-5,scale=4&#10;  metrics   max_abs_error 0, rel_l2 0</system-out>
</testsuite>
</testsuites>
