SELECT schema_name, table_name FROM millrace.tables WHERE state <> 'streaming' AND NOT filled
