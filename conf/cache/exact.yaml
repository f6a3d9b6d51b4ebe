path: null  # a file that other runs may share; null: cache.sqlite in the run folder
audit: true  # run each hit as well, to count the wrong ones; false saves that time
rewritten: true  # keep steps that searched again too, though that query was written from another main question
semantic: null
